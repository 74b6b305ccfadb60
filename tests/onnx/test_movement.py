"""Shapes, and operators that move elements by position."""

import numpy as np
import pytest
from models import assert_close, check, ints, load, model, node, normal, steps

from doppio import Error

X = normal(2, 3, 4)
LOWEST, HIGHEST = -(2**63), 2**63 - 1


def check_both_ways(op, lists, want, outputs="y", x=X):
    """With the lists as constants, and as inputs."""
    check(op, {"x": x}, outputs, lists, want=want)
    check(op, {"x": x, **lists}, outputs, want=want)


@pytest.mark.parametrize("bounds", [{}, {"start": -2}, {"start": 2, "end": 1}, {"end": HIGHEST}])
def test_shape(bounds):
    want = ints(*X.shape[bounds.get("start") : bounds.get("end")])
    check(node("Shape", "x", **bounds), {"x": X}, want=[want])


@pytest.mark.parametrize(
    ("old", "sizes", "allowzero", "new"),
    [
        ((2, 3, 4), (0, -1), 0, (2, 12)),
        ((2, 0, 4), (0, 0, 2, 2), 0, (2, 0, 2, 2)),
        ((2, 0, 6), (0, 0, -1, 3), 0, (2, 0, 2, 3)),
        ((2, 0, 4), (0, 5), 1, (0, 5)),
        ((2, 0, 4), (0, 5), 0, None),
    ],
)
def test_reshape_copies_a_zero_unless_it_is_allowed(old, sizes, allowzero, new):
    op, x = node("Reshape", "x s", allowzero=allowzero), normal(*old)
    if new is None:
        with pytest.raises(Error, match="cannot be reshaped"):
            load(model(op, {"x": x}, weights={"s": ints(*sizes)})).run({"x": x})
    else:
        check_both_ways(op, {"s": ints(*sizes)}, [x.reshape(new)], x=x)


def test_axes_of_size_one():
    wide = X[None, :, :, None]
    check_both_ways(node("Unsqueeze", "x a"), {"a": ints(-2, 0)}, [wide])
    check_both_ways(node("Squeeze", "x a"), {"a": ints(-2, 0)}, [X], x=wide)
    check(node("Unsqueeze", "x", axes=[3, 0]), {"x": X}, want=[wide], opset=7)
    check(node("Squeeze", "x", axes=[-2]), {"x": wide}, want=[X[None]], opset=11)


def test_changes_of_shape_are_views():
    nodes = [
        node("Unsqueeze", "x a", "u"),
        node("Squeeze", "u a", "s"),
        node("Reshape", "s b", "r"),
        node("Flatten", "r", axis=-1),
    ]
    predictor = check(nodes, {"x": X}, weights={"a": ints(-1), "b": ints(4, 0, -1)})
    assert steps(predictor, {"x": X}) == []


def test_squeeze_without_axes_gives_each_call_its_own_rank():
    w = normal(4, 4)
    nodes = [node("Squeeze", "x", "s"), node("MatMul", "s w", "p"), node("Softmax", "p", axis=0)]
    predictor = load(model(nodes, {"x": X}, weights={"w": w}))
    for x in (X[:1], X, X[:1, :1]):
        powers = np.exp(x.squeeze() @ w)
        assert_close(predictor.run({"x": x})[0], powers / powers.sum(0))


def test_transpose_concat_and_split():
    check(node("Transpose", "x", perm=[1, 2, 0]), {"x": X})
    check(node("Transpose", "x"), {"x": X > 0})
    check(node("Concat", "x e x", axis=-2), {"x": X, "e": X[:, :0]})
    check(node("Split", "x", "y z", axis=1, num_outputs=2), {"x": X}, "y z")
    parts = np.split(X, [1], -1)
    check_both_ways(node("Split", "x s", "y z", axis=-1), {"s": ints(1, 3)}, parts, "y z")
    check(node("Split", "x", "y z", axis=2, split=[1, 3]), {"x": X}, "y z", want=parts, opset=7)


@pytest.mark.parametrize(
    "bounds",
    [
        (1, HIGHEST, 2),
        (-1, LOWEST, -1),
        (HIGHEST, 0, -2),
        (LOWEST, -1, HIGHEST),
        (HIGHEST, LOWEST, LOWEST),
        (3, 1, 1),
    ],
)
def test_slice(bounds):
    lists = dict(zip("bes", map(ints, bounds), strict=True))
    cut = slice(*bounds)
    check_both_ways(node("Slice", "x b e a s"), {**lists, "a": ints(-1)}, [X[..., cut]])
    check_both_ways(node("Slice", "x b e - s"), lists, [X[cut]])


def test_old_slice_and_pad_have_attributes():
    check(node("Slice", "x", starts=[1], ends=[-1], axes=[2]), {"x": X}, opset=9)
    check(node("Pad", "x", pads=[0, 1, 0, 0, 0, 2], value=1.5), {"x": X}, opset=7)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad(mode):
    x = (X * 20).astype(np.int8)
    wide = 11 if mode != "reflect" else 2
    want = np.pad(x[..., 1:], [(1, 0), (0, 0), (0, wide)], mode)
    lists = {"p": ints(-1, 1, wide, 0), "a": ints(-1, 0)}
    check_both_ways(node("Pad", "x p - a", mode=mode), lists, [want], x=x)


def test_repeats_crops_and_blocks():
    check_both_ways(node("Tile", "x r"), {"r": ints(2, 1, 3)}, [np.tile(X, (2, 1, 3))])
    check(node("Expand", "x s"), {"x": X[:, :1], "s": ints(3, 1, 5, 1)})
    check(node("CenterCropPad", "x s", axes=[-1, 1]), {"x": X, "s": ints(1, 6)})
    for mode in ("DCR", "CRD"):
        check(node("DepthToSpace", "x", blocksize=2, mode=mode), {"x": normal(2, 8, 3, 5)})
        check(node("SpaceToDepth", "x", blocksize=2, mode=mode), {"x": normal(2, 3, 4, 6)})


@pytest.mark.parametrize(
    ("op", "values", "message"),
    [
        (node("Tile", "x a"), (1, HIGHEST, 1), "too many elements"),
        (node("Tile", "x a"), (1, -1, 1), "negative"),
        (node("Pad", "x a"), (0, 0, HIGHEST, 0, 0, HIGHEST), "cannot be padded"),
        (node("Pad", "x a"), (1, 1), "2 pads for 3 axes"),
        (node("Unsqueeze", "x a"), (LOWEST,), "too few axes"),
        (node("Unsqueeze", "x a"), range(20), "limit is 16"),
        (node("Slice", "x a a a"), (1, -2), "twice"),
        (node("Reshape", "x a"), (0, 0, 0, 0), "no axis 3"),
    ],
)
def test_bad_lists_are_errors(op, values, message):
    feeds = {"x": X, "a": ints(*values)}
    with pytest.raises(Error, match=message):
        load(model(op, feeds)).run(feeds)
