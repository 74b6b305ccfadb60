"""ImageInput, against Pillow's decoders and NumPy."""

import io
import itertools
import struct
import zlib

import lmdb
import numpy as np
import pytest
from PIL import Image, ImageOps

import doppio
from doppio import brew, core, model_helper, optimizer, utils, workspace
from doppio.proto import caffe2_pb2

PIXELS = np.random.default_rng(0).integers(0, 256, (21, 30, 3), np.uint8)
SQUARE = Image.fromarray(PIXELS[:, :21])
LUMA = np.float32([0.114, 0.587, 0.299])


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def png(width, height, depth, color_type, rows, interlace=0):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, interlace)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [b"IHDR" + header, b"IDAT" + data, b"IEND"]))


def record(image, *fields):
    protos = caffe2_pb2.TensorProtos()
    if isinstance(image, bytes):
        protos.protos.add(data_type=caffe2_pb2.TensorProto.STRING, string_data=[image])
    else:
        byte = caffe2_pb2.TensorProto.BYTE
        protos.protos.add(data_type=byte, dims=image.shape, byte_data=image.tobytes())
    for field in fields or [np.int32(0)]:
        protos.protos.append(utils.NumpyArrayToCaffe2Tensor(np.asarray(field)))
        del protos.protos[-1].dims[:]
    return protos.SerializeToString()


def load(*records, outputs=("x", "y"), **args):
    db = workspace.C.create_db("minidb", "db", workspace.C.Mode.new)
    for i, value in enumerate(records):
        db.new_transaction().put(f"key{i}", value)
    args = {"batch_size": len(records), "is_test": 1, "db": "db", **args}
    workspace.RunOperatorOnce(core.CreateOperator("ImageInput", [], list(outputs), **args))
    return workspace.FetchBlobs(outputs)


def decoded(file, side=21, **args):
    return load(record(file), scale=side, crop=side, **args)[0][0]


def scaled(pixels, height, width):
    """The mean over each pixel's area, on a grid that both sizes divide."""
    fine = pixels.astype(float).repeat(height, 0).reshape(height, len(pixels), -1, 3).mean(1)
    return fine.repeat(width, 1).reshape(height, width, -1, 3).mean(2)


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("JPEG", "RGB", {}),
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "RGB", {"subsampling": 0, "quality": 100}),
        ("JPEG", "L", {}),
        ("JPEG", "CMYK", {}),
        *(("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "1", "P")),
        ("PNG", "P", {"transparency": 3}),
        ("PNG", "P", {"bits": 4}),
    ],
    ids=str,
)
def test_files_as_people_save_them(kind, mode, options):
    image = SQUARE.quantize(16) if mode == "P" else SQUARE.convert(mode)
    if mode in ("RGBA", "LA"):
        image.putalpha(SQUARE.getchannel(0))
    if mode == "CMYK":
        image = Image.merge(mode, [*image.split()[:3], SQUARE.getchannel(0)])
    file = encoded(image, kind, **options)
    expected = np.asarray(Image.open(io.BytesIO(file)).convert("RGBA"))[..., 2::-1]
    np.testing.assert_allclose(decoded(file), expected, atol=2 if kind == "JPEG" else 0)
    assert np.abs(decoded(file, color=0)[..., 0] - expected @ LUMA).mean() < 1


def test_16_bits_and_interlacing():
    rgb = PIXELS[:, :21]
    deep = (rgb.astype(np.uint16) * 257).astype(">u2")
    np.testing.assert_array_equal(decoded(png(21, 21, 16, 2, deep)), rgb[..., ::-1])
    np.testing.assert_array_equal(decoded(png(21, 21, 16, 0, deep[..., 0]), color=0), rgb[..., :1])
    passes = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2)]
    rows = [row for y, dy, x, dx in [*passes, (1, 2, 0, 1)] for row in rgb[y::dy, x::dx]]
    np.testing.assert_array_equal(decoded(png(21, 21, 8, 2, rows, interlace=1)), rgb[..., ::-1])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_photographs_are_turned_upright(orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    file = encoded(Image.fromarray(PIXELS[:, :29]), "JPEG", exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))[..., ::-1]
    expected = upright[4:25] if orientation >= 5 else upright[:, 4:25]
    np.testing.assert_allclose(decoded(file), expected, atol=2)


@pytest.mark.parametrize(
    ("args", "height", "width"),
    [
        ({"scale": 10}, 10, 14),
        ({"scale": 50}, 50, 71),
        ({"scale": 25, "warp": 1}, 25, 25),
        ({"minsize": 10}, 21, 30),
        ({"minsize": 42}, 42, 60),
        ({"random_scale": [42, 42]}, 42, 60),
    ],
    ids=str,
)
def test_scaling_and_the_central_crop(args, height, width):
    top, left = (height - 9) // 2, (width - 9) // 2
    expected = scaled(PIXELS, height, width)[top : top + 9, left : left + 9]
    x, _ = load(record(PIXELS), record(PIXELS.transpose(1, 0, 2)), crop=9, mirror=1, **args)
    np.testing.assert_allclose(x, [expected, expected.transpose(1, 0, 2)], atol=0.501)


def test_normalising_layouts_and_boxes():
    box = {"bounding_ymin": 2, "bounding_xmin": 5, "bounding_height": 8, "bounding_width": 8}
    args = {"scale": 8, "crop": 8, "mean_per_channel": [1.0, 2.0, 3.0], "std": 4.0, **box}
    records = record(PIXELS), record(PIXELS, np.int32(0), np.int32([13, 22, 8, 8]))
    expected = (np.float32([PIXELS[2:10, 5:13], PIXELS[13:, 22:]]) - [1, 2, 3]) / 4
    np.testing.assert_array_equal(load(*records, **args)[0], expected)
    x, _ = load(*records, use_gpu_transform=1, output_type="float16", **args)
    assert x.dtype == np.float16
    np.testing.assert_array_equal(x, expected.transpose(0, 3, 1, 2))
    np.testing.assert_array_equal(
        load(record(PIXELS[:8, :8]), **args)[0][0, 0, 0], (PIXELS[0, 0] - [1, 2, 3]) / 4
    )


def test_caffe_datums():
    file = encoded(Image.fromarray(PIXELS[:2, :2, ::-1]), "PNG")
    raw = b"\x08\x03\x10\x02\x18\x02\x22\x0c" + PIXELS[:2, :2].transpose(2, 0, 1).tobytes()
    packed = b"\x22" + bytes([len(file)]) + file + b"\x38\x01"
    x, y = load(raw + b"\x28\x07", packed + b"\x28\x09", use_caffe_datum=1, scale=2, crop=2)
    np.testing.assert_array_equal(x, [PIXELS[:2, :2]] * 2)
    assert (y.dtype, y.tolist()) == (np.int32, [7, 9])


@pytest.mark.parametrize(
    ("label_type", "fields", "expected"),
    [
        (0, [np.float32(2.5)], np.float32(2.5)),
        (1, [np.int32([2, 0])], np.int32([1, 0, 1])),
        (2, [np.int32([4, 5, 6])], np.int32([4, 5, 6])),
        (3, [np.int32([2, 0]), np.float32([0.5, 3])], np.float32([3, 0, 0.5])),
        (4, [np.int32(2), np.float32(0.5)], np.int32(2)),
        (5, [np.float32([4, 5, 6])], np.float32([4, 5, 6])),
    ],
)
def test_labels_and_further_outputs(label_type, fields, expected):
    args = {"label_type": label_type, "num_labels": 3, "output_sizes": [2], "scale": 4, "crop": 4}
    _, y, z = load(record(PIXELS, *fields, np.int64([8, 9])), outputs=["x", "y", "z"], **args)
    np.testing.assert_array_equal(y, expected[None], strict=True)
    np.testing.assert_array_equal(z, np.int64([[8, 9]]), strict=True)


def test_every_crop_and_mirror_image_comes_up():
    pixels = PIXELS[:4, :5]
    x, _ = load(record(pixels), batch_size=300, is_test=0, minsize=3, crop=3, mirror=1)
    choices = itertools.product(range(2), range(3), (1, -1))
    expected = {pixels[y : y + 3, x : x + 3][:, ::way].tobytes() for y, x, way in choices}
    assert {image.astype(np.uint8).tobytes() for image in x} == expected


def test_inception_crops_have_from_8_percent_to_all_of_the_area():
    ramps = np.stack([*np.mgrid[:200, :200], np.zeros((200, 200))], -1).astype(np.uint8)
    x, _ = load(record(ramps), batch_size=200, is_test=0, scale=9, crop=9, scale_jitter_type=1)
    height, width = ((x[:, -1, -1] - x[:, 0, 0])[:, :2] * 9 / 8).T
    area = height * width / 200**2
    assert 0.07 < area.min() < 0.15
    assert 0.8 < area.max() < 1.02
    assert 0.72 < (width / height).min() < 0.8 < 1.25 < (width / height).max() < 1.39


@pytest.mark.parametrize("name", ["img_saturation", "img_brightness", "img_contrast"])
def test_colour_jitter(name):
    pixels = PIXELS[:6, :6]
    ranges = {"img_saturation": 0.0, "img_brightness": 0.0, "img_contrast": 0.0, name: 0.3}
    x, _ = load(record(pixels), batch_size=99, is_test=0, scale=6, crop=6, color_jitter=1, **ranges)
    grey = (pixels @ LUMA)[..., None]
    centre = {"img_saturation": grey, "img_brightness": 0.0, "img_contrast": grey.mean()}[name]
    away = pixels - centre
    factors = ((x - centre) * away).sum((1, 2, 3), keepdims=True) / (away**2).sum()
    np.testing.assert_allclose(x, centre + factors * away, atol=1e-3)
    assert 0.7 <= factors.min() < 0.75 < 1.25 < factors.max() <= 1.3


def test_lighting_follows_the_principal_components():
    black = record(np.zeros((1, 1, 3), np.uint8))
    x, _ = load(black, batch_size=4000, is_test=0, scale=1, crop=1, color_lighting=1)
    deviations = np.sqrt(np.linalg.eigvalsh(np.cov(x.reshape(-1, 3).T)))
    np.testing.assert_allclose(deviations, 25.5 * np.array([0.0045, 0.0188, 0.2175]), rtol=0.05)


JPEG = encoded(SQUARE, "JPEG")
SIZE_AT = JPEG.index(b"\xff\xc0") + 5


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (record(JPEG[:-100]), "JPEG cannot be decoded"),
        (record(encoded(SQUARE, "JPEG", progressive=True)[:-20]), "JPEG cannot be decoded"),
        (record(encoded(SQUARE, "PNG")[:-100]), "PNG cannot be decoded: it is cut short"),
        (record(b"GIF89a"), "neither a JPEG nor a PNG"),
        (record(JPEG[:SIZE_AT] + b"\xf0\0\xf0\0" + JPEG[SIZE_AT + 4 :]), "61440 wide"),
        (record(png(900_000, 900_000, 8, 2, [])), "900000 wide"),
        (record(np.zeros((4, 4, 2), np.uint8)), "2 channels"),
        (record(JPEG, np.int32([1, 2])), "2 labels instead of 1"),
        (record(JPEG, np.float32(1)), r"float32\[\] for output 1"),
        (record(JPEG, np.int32(1), np.int32([-1, 0, 2, 2])), "bounding box"),
    ],
    ids=range(10),
)
def test_a_damaged_record_is_named(bad, reason):
    with pytest.raises(doppio.Error, match=f"the record 'key1': .*{reason}"):
        load(record(JPEG), bad, scale=4, crop=4)


def test_damage_that_is_let_through(caplog):
    np.testing.assert_array_equal(decoded(JPEG[:-2]), decoded(JPEG))
    x, _ = load(record(JPEG), record(b"?"), scale=4, crop=4, max_decode_error_ratio=0.5)
    assert [image.any() for image in x] == [True, False]
    assert "black image for the record 'key1'" in caplog.text


@pytest.mark.parametrize(
    ("args", "reason"),
    [
        ({"crop": 4}, "needs either scale"),
        ({"scale": 4}, "needs the arguments batch_size and crop"),
        ({"scale": 4, "crop": 5}, "scaled to only 4"),
        ({"scale": 4, "crop": 4, "std": 0.0}, "must not be 0"),
        ({"scale": 4, "crop": 4, "output_type": "int32"}, "float or float16"),
        ({"scale": 4, "crop": 4, "bounding_xmin": 1}, "all four"),
        ({"scale": 4, "crop": 4, "label_type": 1, "num_labels": 3}, "the label 3"),
    ],
)
def test_arguments_that_are_refused(args, reason):
    with pytest.raises(doppio.Error, match=reason):
        load(record(JPEG, np.int32(3)), **args)


def test_a_net_trains_from_an_lmdb_of_jpegs():
    random = np.random.default_rng(0)
    with lmdb.open("train", map_size=1 << 24) as db, db.begin(write=True) as transaction:
        for i in range(90):
            pixels = random.integers(0, 180, (*random.integers(20, 40, 2), 3), np.uint8)
            pixels[..., i % 3] += 60
            file = encoded(Image.fromarray(pixels), "JPEG")
            transaction.put(b"%03d" % i, record(file, np.int32(i % 3)))

    model = model_helper.ModelHelper("train")
    reader = model.CreateDB("reader", db="train", db_type="lmdb")
    args = {"batch_size": 16, "scale": 20, "crop": 16, "mirror": 1, "mean": 128.0, "std": 64.0}
    data, label = brew.image_input(model, reader, ["data", "label"], is_test=False, **args)
    hidden = brew.relu(model, brew.conv(model, data, "conv", 3, 4, 3), "relu")
    logits = brew.fc(model, hidden, "logits", 4 * 14 * 14, 3)
    _, loss = model.SoftmaxWithLoss([logits, label], ["softmax", "loss"])
    model.AddGradientOperators([loss])
    optimizer.build_sgd(model, 0.02)
    workspace.RunNetOnce(model.param_init_net)
    assert workspace.InferShapesAndTypes([model.net])[0]["logits"] == [16, 3]
    workspace.CreateNet(model.net)
    workspace.RunNet(model.net)
    assert workspace.FetchBlob("loss") > 0.7
    workspace.RunNet(model.net, 60)
    assert workspace.FetchBlob("loss") < 0.1
    assert "ImageInput" in str(workspace.ProfileNet(model.net, warmup=0, runs=2))
