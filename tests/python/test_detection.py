"""The operators on boxes, and Detectron's losses, beside plain references."""

import numpy as np
import pytest
from operator_checks import check, floats, run

from doppio import core, workspace


def random_boxes(count, seed=0):
    corners = np.random.default_rng(seed).uniform(0, 60, (count, 2))
    sizes = np.random.default_rng(seed + 1).uniform(5, 40, (count, 2))
    return np.hstack([corners, corners + sizes]).astype(np.float32)


def iou(a, b):
    shared = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) + 1, 0).prod()
    return shared / ((a[2:] - a[:2] + 1).prod() + (b[2:] - b[:2] + 1).prod() - shared)


def decode(box, deltas, width, height):
    size = box[2:] - box[:2] + 1.0
    center = box[:2] + size / 2 + deltas[:2] * size
    size = size * np.exp(np.minimum(deltas[2:], np.log(1000 / 16)))
    return np.clip([*center - size / 2, *center + size / 2 - 1], 0, [width - 1, height - 1] * 2)


def suppress(boxes, scores, decay):
    """Returns (score, index) from the best down."""
    left, kept = dict(enumerate(scores)), []
    while left:
        best = max(left, key=left.get)
        kept.append((left.pop(best), best))
        left = {i: score * decay(iou(boxes[best], boxes[i])) for i, score in left.items()}
        left = {i: score for i, score in left.items() if score >= 0.001}
    return kept


def test_proposals():
    scores, deltas = floats(2, 2, 4, 5) + 3, floats(2, 8, 4, 5) / 4
    info = np.float32([[60, 70, 1], [50, 80, 2]])
    anchors = np.float32([[-8, -8, 23, 23], [-4, -16, 19, 31]])
    expected = []
    for image, (height, width, scale) in enumerate(info):
        boxes, best = [], []
        for position in np.argsort(-scores[image].ravel())[:30]:
            a, y, x = np.unravel_index(position, scores.shape[1:])
            placed = anchors[a] + np.tile([16 * x, 16 * y], 2)
            box = decode(placed, deltas[image, 4 * a : 4 * a + 4, y, x], width, height)
            if min(box[2:] - box[:2] + 1) >= 9 * scale:
                boxes.append(box)
                best.append(scores[image, a, y, x])
        kept = suppress(boxes, best, lambda overlap: overlap <= 0.4)[:9]
        expected += [[image, *boxes[i], score] for score, i in kept]
    args = {"pre_nms_topN": 30, "post_nms_topN": 9, "nms_thresh": 0.4, "min_size": 9.0}
    rois, probabilities = run("GenerateProposals", [scores, deltas, info, anchors], 2, **args)
    np.testing.assert_allclose(np.column_stack([rois, probabilities]), expected, atol=1e-4)


def test_each_region_is_transformed_in_its_own_image():
    images, boxes, deltas = [1, 0, 1], random_boxes(3), floats(3, 8)
    deltas[0, 2] = 100
    info, weights = np.float32([[60, 70, 1], [100, 160, 2]]), [10.0, 10.0, 5.0, 5.0]
    rois = np.column_stack([images, boxes]).astype(np.float32)
    result, splits = run("BBoxTransform", [rois, deltas, info], 2, weights=weights)
    for row, (height, width, scale) in enumerate(info[images]):
        for got, delta in zip(result[row].reshape(2, 4), deltas[row].reshape(2, 4) / weights):
            box = decode(boxes[row] / scale, delta, width / scale, height / scale)
            np.testing.assert_allclose(got, box * scale, atol=1e-3)
    assert splits.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("method", "decay"),
    [
        (None, lambda overlap: overlap <= 0.3),
        ("linear", lambda overlap: 1 - overlap * (overlap > 0.3)),
        ("gaussian", lambda overlap: np.exp(-(overlap**2) / 0.5)),
    ],
)
def test_suppression(method, decay):
    scores, boxes = floats(25, 4), random_boxes(100).reshape(25, 4, 4)
    found = []
    for label in range(1, 4):
        (rows,) = np.nonzero(scores[:, label] > 0.05)
        kept = suppress(boxes[rows, label], scores[rows, label], decay)
        found += [[label, score, *boxes[rows[i], label]] for score, i in kept]
    worst = sorted(row[1] for row in found)[-14]
    args = {"soft_nms_enabled": 1, "soft_nms_method": method} if method else {}
    got = run("BoxWithNMSLimit", [scores, boxes.reshape(25, 16)], 3, detections_per_im=14, **args)
    expected = [row for row in found if row[1] >= worst]
    np.testing.assert_allclose(np.column_stack([got[2], got[0], got[1]]), expected, rtol=1e-5)


def test_a_predictor_takes_any_number_of_regions():
    init, net = core.Net("init"), core.Net("net")
    for name, value in {"w": floats(16, 16, 1, 1), "anchors": random_boxes(1)}.items():
        init.GivenTensorFill([], name, shape=value.shape, values=value.ravel())
    features = net.Conv2D(["x", "w"], "features")
    rois, _ = net.GenerateProposals(["scores", "deltas", "info", "anchors"], 2, nms_thresh=0.3)
    pooled = net.RoIAlign([features, rois], "pooled", pooled_h=2, pooled_w=2, spatial_scale=1 / 16)
    head = net.Sum([net.Conv2D([pooled, "w"], "head"), pooled], "head")
    net.AddExternalOutput(net.MaxPool2D(head, "y", kernel=2))
    predictor = workspace.Predictor(init, net)
    workspace.RunNetOnce(init)
    counts = set()
    for side in (100, 60, 1, 100):
        inputs = {"x": floats(1, 16, 5, 5), "scores": floats(1, 1, 5, 5)}
        inputs |= {"deltas": floats(1, 4, 5, 5) / 4, "info": np.float32([[side, side, 1]])}
        for name, value in inputs.items():
            workspace.FeedBlob(name, value)
        workspace.RunNetOnce(net)
        (y,) = predictor.run(inputs)
        np.testing.assert_allclose(y, workspace.FetchBlob("y"), atol=1e-4)
        counts.add(len(y))
    assert len(counts) == 3
    assert 0 in counts


def test_smooth_l1_loss():
    def loss(x, y, inside, outside):
        error = abs(inside * (x - y))
        return 2 / 3 * (outside * np.where(error < 0.5, error**2, error - 0.25)).sum()

    check("SmoothL1Loss", list(floats(4, 3, 999)), loss, beta=0.5, scale=2.0)


@pytest.mark.parametrize("normalize", [0, 1])
def test_sigmoid_cross_entropy_loss(normalize):
    def loss(x, targets):
        terms = (np.logaddexp(0, x) - x * targets)[targets >= 0]
        return terms.mean() if normalize else terms.sum()

    targets = np.int32(np.arange(35).reshape(5, 7) % 3 - 1)
    check("SigmoidCrossEntropyLoss", [floats(5, 7) ** 7, targets], loss, normalize=normalize)


def test_sigmoid_focal_loss():
    def loss(x, labels, normalizer):
        own = labels[:, :, None] == np.arange(1, 4)[:, None, None]
        p = 1 / (1 + np.exp(np.where(own, -1, 1) * x.reshape(own.shape)))
        terms = np.where(own, 0.25, 0.75) * (1 - p) ** 2 * -np.log(p)
        return (terms * (labels[:, :, None] >= 0)).sum() / normalizer[0]

    inputs = [
        floats(2, 6, 3, 4),
        np.int32(np.arange(48).reshape(2, 2, 3, 4) % 5 - 1),
        np.float32([5]),
    ]
    check("SigmoidFocalLoss", inputs, loss, gamma=2.0, num_classes=3)
    with pytest.raises(RuntimeError, match="a label is 3"):
        run("SigmoidFocalLoss", [inputs[0][:, :4].copy(), *inputs[1:]], num_classes=2)
