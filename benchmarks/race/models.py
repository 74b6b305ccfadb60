"""The architectures in the race, with random weights. They end before the softmax."""

from __future__ import annotations

from race.graphs import Graph


def _lrn(g: Graph, x: str) -> str:
    return g.add("LRN", x, size=5, alpha=1e-4, beta=0.75, bias=1.0)


def _halve(g: Graph, x: str, pad: int = 0) -> str:
    return g.add("MaxPool", x, kernel=3, stride=2, pad=pad)


def _classify(g: Graph, x: str, channels: int) -> Graph:
    g.fc(g.add("AveragePool", x, global_pooling=1), channels, 1000)
    return g


def resnet50() -> Graph:
    g = Graph()
    x = _halve(g, g.add("Relu", g.conv_bn("data", 3, 64, kernel=7, stride=2)), pad=1)
    channels = 64
    for width, blocks in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = g.add("Relu", g.conv_bn(x, channels, width, kernel=1))
            y = g.add("Relu", g.conv_bn(y, width, width, kernel=3, stride=stride))
            y = g.conv_bn(y, width, 4 * width, kernel=1)
            shortcut = g.conv_bn(x, channels, 4 * width, 1, stride) if block == 0 else x
            x = g.add("Relu", g.add("Sum", y, shortcut))
            channels = 4 * width
    return _classify(g, x, channels)


def small_net() -> Graph:
    g = Graph()
    x, channels = "data", 3
    for width in (8, 16, 24, 32, 48):
        for stride in (2, 1, 1, 1):
            x, channels = g.add("Relu", g.conv_bn(x, channels, width, 3, stride)), width
    return _classify(g, x, channels)


def alexnet() -> Graph:
    g = Graph()
    x = _halve(g, _lrn(g, g.conv_relu("data", 3, 96, 11, stride=4, pad=0)))
    x = _halve(g, _lrn(g, g.conv_relu(x, 96, 256, 5, group=2)))
    x = g.conv_relu(g.conv_relu(x, 256, 384, 3), 384, 384, 3, group=2)
    x = _halve(g, g.conv_relu(x, 384, 256, 3, group=2), pad=1)
    for features in (256 * 6 * 6, 4096):
        x = g.add("Relu", g.fc(x, features, 4096))
    g.fc(x, 4096, 1000)
    return g


def inception_v1() -> Graph:
    # The widths of 1x1; of 3x3 and 5x5, each after its reduction; and of the pool's projection.
    stages = [
        [(64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)],
        [
            (192, 96, 208, 16, 48, 64),
            (160, 112, 224, 24, 64, 64),
            (128, 128, 256, 24, 64, 64),
            (112, 144, 288, 32, 64, 64),
            (256, 160, 320, 32, 128, 128),
        ],
        [(256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)],
    ]
    g = Graph()
    x = _lrn(g, _halve(g, g.conv_relu("data", 3, 64, 7, stride=2)))
    x, channels = _lrn(g, g.conv_relu(g.conv_relu(x, 64, 64, 1), 64, 192, 3)), 192
    for stage in stages:
        x = _halve(g, x)
        for one, to_three, three, to_five, five, projected in stage:
            branches = [
                g.conv_relu(x, channels, one, 1),
                g.conv_relu(g.conv_relu(x, channels, to_three, 1), to_three, three, 3),
                g.conv_relu(g.conv_relu(x, channels, to_five, 1), to_five, five, 5),
                g.conv_relu(g.add("MaxPool", x, kernel=3, pad=1), channels, projected, 1),
            ]
            x, channels = g.add("Concat", *branches, axis=1), one + three + five + projected
    return _classify(g, x, channels)


def squeezenet() -> Graph:
    g = Graph()
    x, channels = g.conv_relu("data", 3, 64, 3, stride=2, pad=0), 64
    for stage in [(16, 16), (32, 32), (48, 48, 64, 64)]:
        x = _halve(g, x, pad=0 if channels == 64 else 1)
        for width in stage:
            squeezed = g.conv_relu(x, channels, width, 1)
            expanded = [g.conv_relu(squeezed, width, 4 * width, kernel) for kernel in (1, 3)]
            x, channels = g.add("Concat", *expanded, axis=1), 8 * width
    g.add("AveragePool", g.conv_relu(x, channels, 1000, 1), global_pooling=1)
    return g


def mobilenet_v2() -> Graph:
    # The expansion, the width, the number of blocks and the stride of the first.
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2)]
    stages += [(6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    g = Graph()
    x, channels = g.conv_relu("data", 3, 32, 3, stride=2), 32
    for expansion, width, blocks, stride in stages:
        for block in range(blocks):
            wide = expansion * channels
            y = g.conv_relu(x, channels, wide, 1)
            y = g.conv_relu(y, wide, wide, 3, group=wide, stride=1 if block else stride)
            y = g.conv(y, wide, width, 1)
            x, channels = g.add("Sum", y, x) if block else y, width
    return _classify(g, g.conv_relu(x, channels, 1280, 1), 1280)


def vgg16() -> Graph:
    g = Graph()
    x, channels = "data", 3
    for width, layers in [(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]:
        for _ in range(layers):
            x, channels = g.conv_relu(x, channels, width, 3), width
        x = g.add("MaxPool", x, kernel=2, stride=2)
    for features in (512 * 7 * 7, 4096):
        x = g.add("Relu", g.fc(x, features, 4096))
    g.fc(x, 4096, 1000)
    return g


def adds() -> Graph:
    g = Graph()
    x = "data"
    for _ in range(1000):
        x = g.add("Add", x, "step")
    return g


GRAPHS = {
    model.__name__: model
    for model in (resnet50, small_net, alexnet, inception_v1, squeezenet, mobilenet_v2, vgg16, adds)
}
