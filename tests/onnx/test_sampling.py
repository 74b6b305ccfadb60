"""Resize, GridSample, AffineGrid and RoiAlign."""

import numpy as np
import pytest
from models import check, ints, load, model, node, normal

import doppio

COORDINATES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize(
    "attributes",
    [
        {"nearest_mode": "floor"},
        {"mode": "linear"},
        {"mode": "linear", "antialias": 1},
        {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
        {"mode": "cubic", "antialias": 1},
    ],
)
def test_resize_by_scales(coordinates, attributes):
    resize = node("Resize", "x - s", coordinate_transformation_mode=coordinates, **attributes)
    check(resize, {"x": normal(2, 2, 9, 5)}, weights={"s": np.float32([1, 1, 0.375, 2.5])})


@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
def test_resize_to_sizes(policy):
    resize = node("Resize", "x - - s", mode="linear", axes=[-1, 0], keep_aspect_ratio_policy=policy)
    check(resize, {"x": normal(6, 2, 9), "s": ints(4, 11)})


def test_crop_and_resize():
    attributes = {
        "coordinate_transformation_mode": "tf_crop_and_resize",
        "extrapolation_value": 9.0,
    }
    feeds = {"x": normal(5, 6), "roi": np.float32([-0.3, 0.25, 1, 1.4]), "s": ints(7, 4)}
    check(node("Resize", "x roi - s", mode="linear", **attributes), feeds)


def test_the_forms_of_older_opsets():
    x, scales = np.uint8([[1, 2, 3], [4, 5, 255]]), np.float32([1, 2])
    want = [x.repeat(2, 1)]
    check(node("Upsample", "x", scales=[1.0, 2.0]), {"x": x}, want=want, opset=7)
    check(node("Upsample", "x s"), {"x": x, "s": scales}, want=want, opset=9)
    check(node("Resize", "x s"), {"x": x, "s": scales}, want=want, opset=10)
    weights = {"none": np.float32([]), "s": ints(2, 6)}
    check(node("Resize", "x none none s"), {"x": x}, weights=weights, want=want, opset=11)


def test_a_decimal_scale_means_what_it_says():
    x = np.arange(10, dtype=np.float32)
    resize = node("Resize", "x - s", coordinate_transformation_mode="asymmetric")
    check(resize, {"x": x, "s": np.float32([0.7])}, want=[np.float32([0, 1, 3, 4, 6, 7, 9])])


@pytest.mark.parametrize("scale", [0, -1, np.nan, np.inf, 1e30])
def test_a_bad_scale_is_refused(scale):
    feeds = {"x": normal(3), "s": np.float32([scale])}
    with pytest.raises(doppio.Error, match=r"scale|cannot be resized"):
        load(model(node("Resize", "x - s"), feeds)).run(feeds)


@pytest.mark.parametrize("corners", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_grid_sample(mode, padding, corners):
    sample = node("GridSample", "x grid", mode=mode, padding_mode=padding, align_corners=corners)
    check(sample, {"x": normal(2, 2, 4, 5), "grid": 2 * normal(2, 3, 2, 2)})


@pytest.mark.parametrize("corners", [0, 1])
def test_affine_grid_and_cubic_samples_of_a_volume(corners):
    nodes = [
        node("AffineGrid", "theta size", "grid", align_corners=corners),
        node("GridSample", "x grid", mode="cubic", align_corners=corners),
    ]
    feeds = {"x": normal(2, 1, 3, 4, 5), "theta": normal(2, 3, 4) / 2, "size": ints(2, 1, 2, 3, 2)}
    check(nodes, feeds, "grid y")


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("coordinates", ["half_pixel", "output_half_pixel"])
def test_roi_align(mode, ratio, coordinates):
    attributes = {
        "output_height": 2,
        "output_width": 3,
        "spatial_scale": 0.5,
        "sampling_ratio": ratio,
    }
    align = node(
        "RoiAlign", "x r i", mode=mode, coordinate_transformation_mode=coordinates, **attributes
    )
    rois = np.float32([[1, 2, 11, 9], [-6, -5, 20, 7], [3, 3, 3.5, 3.5]])
    check(align, {"x": normal(2, 9, 6, 7), "r": rois, "i": ints(1, 0, 1)})
