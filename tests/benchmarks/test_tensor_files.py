"""The files that benchmark_net reads inputs from and writes outputs to."""

import struct

import numpy as np
import pytest
import safetensors.numpy

COPY = 'op { type: "Concat" input: "x" output: "y" arg { name: "axis" i: 0 } }'


def run_copy(program, *flags):
    program.run("--net", program.net(COPY), "--input=x", "--iter=1", "--warmup=0", *flags)


def copied(program, *flags):
    run_copy(program, "--output_format=npy", *flags)
    return np.load(program.folder / "y.npy")


def field(number, payload):
    return bytes([number << 3 | 2, len(payload)]) + payload


def tensor_proto(*values):
    return bytes([0x08, len(values), 0x10, 1]) + field(3, struct.pack(f"<{len(values)}f", *values))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "dtype", ["f2", "f4", ">f4", "f8", "i1", "i2", "i4", ">i8", "u1", "u2", "?"]
)
def test_npy_goes_in_and_out(program, dtype, order):
    x = np.arange(24).reshape(2, 3, 4).astype(dtype, order=order)
    np.save(program.folder / "x.npy", x)
    y = copied(program, "--input_file=x.npy")
    assert y.dtype.name == x.dtype.name
    np.testing.assert_array_equal(y, x)


def test_a_blob_proto_goes_in_and_out(program):
    tensor = tensor_proto(1.5, -2)
    (program.folder / "x").write_bytes(field(1, b"x") + field(2, b"Tensor") + field(3, tensor))
    run_copy(program, "--input_file=x", "--output=y")
    expected = field(1, b"y") + field(2, b"Tensor") + field(3, tensor + field(7, b"y"))
    assert (program.folder / "y").read_bytes() == expected


@pytest.mark.parametrize(("runs", "last"), [(1, [1]), (2, [2, 3]), (3, [1])])
def test_tensor_protos_take_turns(program, runs, last):
    (program.folder / "x").write_bytes(field(1, tensor_proto(1)) + field(1, tensor_proto(2, 3)))
    assert copied(program, "--input_file=x", f"--iter={runs}").tolist() == last


def test_text_output(program):
    np.save(program.folder / "x.npy", np.array([[0.1, -2]], np.float32))
    run_copy(program, "--input_file=x.npy", "--output=y", "--text_output")
    assert (program.folder / "y.txt").read_text() == "1,2\n0.1,-2\n"


def test_random_inputs_follow_the_seed(program):
    first, again, other = (copied(program, "--input_dims=999", f"--seed={s}") for s in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert -1 <= first.min() < -0.9
    assert 0.9 < first.max() < 1


@pytest.mark.parametrize(("name", "dtype"), [("uint8_t", "u1"), ("int", "i4"), ("float16", "f2")])
def test_input_types(program, name, dtype):
    y = copied(program, "--input_dims=99", f"--input_type={name}")
    assert y.dtype == dtype
    assert np.isfinite(y).all()
    assert len(np.unique(y)) > 5


def test_blob_names_stay_inside_the_folder_and_apart(program):
    names = ["../up", "a/b", "a_b", "..", ""]
    net = "".join(
        f'op {{ type: "ConstantFill" output: "{name}" arg {{ name: "value" i: {i} }} }}'
        for i, name in enumerate(names)
    )
    flags = ["--output=*", "--output_folder=out/new", "--output_format=npy", "--iter=1"]
    program.run("--net", program.net(net), *flags)
    written = {path.name: int(np.load(path)) for path in (program.folder / "out/new").iterdir()}
    assert written == {"_.._up.npy": 0, "a_b.npy": 1, "a_b-2.npy": 2, "_...npy": 3, "_.npy": 4}


def test_gradients_can_be_written(program):
    net = program.net('op { type: "Mul" input: ["x", "x"] output: "y" }')
    flags = ["--input=x", "--input_dims=5", "--backward", "--iter=1", "--output_format=npy"]
    program.run("--net", net, *flags, "--output=*")
    x, dy, dx = (np.load(program.folder / f"{name}.npy") for name in ("x", "y_grad", "x_grad"))
    np.testing.assert_allclose(dx, 2 * x * dy, rtol=1e-6)


def test_weights_come_from_safetensors_and_can_be_compressed(program):
    w = np.float16(np.arange(64 * 64).reshape(64, 64) % 3 == 0)
    safetensors.numpy.save_file({"fc.weight": w}, program.folder / "model.safetensors")
    np.save(program.folder / "x.npy", np.ones((1, 64), "f4"))
    net = program.net('op { type: "FC" input: ["x", "fc.weight"] output: "y" }')
    flags = [f"--net={net}", "--input=x", "--input_file=x.npy", "--output_format=npy"]
    assert "The weights are random" in program.run(*flags, "--iter=1").stdout
    assert "x.npy: it is not a safetensors file" in program.error(*flags, "--weights=x.npy")

    flags.append("--weights=model.safetensors")
    for more, op_type in [([], "FC"), (["--compress_weights"], "BitmaskFC")]:
        assert program.profile(*flags, *more)["operators"][0]["type"] == op_type
        assert np.load(program.folder / "y.npy").tolist() == [w.sum(1).tolist()]
    assert "which saves 12.3 KiB" in program.run(*flags, "--compress_weights", "--iter=1").stdout
