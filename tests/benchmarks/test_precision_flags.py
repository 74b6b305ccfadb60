"""benchmark_net in bfloat16 and int8. No test here depends on a time."""

import csv

import numpy as np
import pytest
from browser import LIMITS, inspected
from onnx import TensorProto, helper, numpy_helper

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((8, 64), np.float32)
# The second layer adds little to the output, and so does its error.
W = {
    name: scale * RANDOM.standard_normal((64, 64), np.float32)
    for name, scale in [("loud", 1), ("quiet, too", 0.01)]
}
LOWERED = ["--net=float", "--precision=bfloat16"]


def distance(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def write(path, nodes, weights):
    """A model from x to y."""
    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, X.shape) for name in "xy"]
    tensors = [numpy_helper.from_array(np.asarray(w), name) for name, w in weights.items()]
    graph = helper.make_graph(nodes, "net", ports[:1], ports[1:], tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    path.write_bytes(model.SerializeToString())


def in_bytes(values, scale):
    return np.clip(np.rint(values / scale), -127, 127).astype(np.int8)


def step_of(values):
    return np.float32(np.abs(values).max() / 127)


def as_int8(values):
    return step_of(values) * in_bytes(values, step_of(values))


def quantized_layer(index, name, weights):
    """In QDQ form, with a Relu that is left to the rounding, as quantisers write it."""
    w, top = W[name], np.float32((X @ W[name]).max() / 255)
    weights |= {f"q{index}": in_bytes(w, step_of(w)), f"s{index}": step_of(w), f"top{index}": top}
    return [
        helper.make_node("DequantizeLinear", [f"q{index}", f"s{index}"], [f"w{index}"]),
        helper.make_node("MatMul", ["x/real", f"w{index}"], [f"h{index}"], name),
        helper.make_node("QuantizeLinear", [f"h{index}", f"top{index}"], [f"h{index}/q"]),
        helper.make_node("DequantizeLinear", [f"h{index}/q", f"top{index}"], [f"h{index}/real"]),
    ]


@pytest.fixture(autouse=True)
def models(program):
    np.save(program.folder / "x.npy", X)
    nodes = []
    for i, name in enumerate(W):
        nodes.append(helper.make_node("MatMul", ["x", f"w{i}"], [f"p{i}"], name))
        nodes.append(helper.make_node("Relu", [f"p{i}"], [f"h{i}"]))
    nodes.append(helper.make_node("Sub", ["h0", "h1"], ["y"]))
    write(program.folder / "float", nodes, {f"w{i}": w for i, w in enumerate(W.values())})

    weights = {"step": step_of(X), "middle": np.uint8(128)}
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "step", "middle"], ["x/q"]),
        helper.make_node("DequantizeLinear", ["x/q", "step", "middle"], ["x/real"]),
        *(node for i, name in enumerate(W) for node in quantized_layer(i, name, weights)),
        helper.make_node("Sub", ["h0/real", "h1/real"], ["y"]),
    ]
    write(program.folder / "int8", nodes, weights)


def output(program, *flags):
    program.profile(*flags, "--input_file=x.npy", "--output_format=npy")
    return np.load(program.folder / "y.npy")


def test_each_row_says_its_precision(program):
    flags = [*LOWERED, "--keep_float32=quiet*", "--csv=p.csv", "--roofline"]
    profile = program.profile(*flags)
    assert (profile["precision"], profile["keep_float32"]) == ("bfloat16", ["quiet*"])
    rows = csv.DictReader((program.folder / "p.csv").read_text().splitlines())
    for table in (rows, profile["operators"]):
        assert [row["precision"] for row in table] == ["bfloat16", "float32", "float32"]
    if not profile["why_no_roofline"]:
        assert [ceiling["precision"] for ceiling in profile["ceilings"]] == ["bfloat16"]
    assert program.profile("--net=int8")["precision"] == "int8"


def test_a_baseline_in_another_precision_is_refused(program):
    program.run(*LOWERED, "--iter=1", "--noroofline", "--json=old.json")
    flags = [*LOWERED, "--iter=1", "--noroofline", "--baseline=old.json"]
    assert "comparison" in program.profile(*flags)
    assert "float32 here and bfloat16 there" in program.error(*flags, "--precision=float32")
    assert "keep_float32 is 'loud' here" in program.error(*flags, "--keep_float32=loud")


def test_the_errors_are_those_of_real_runs(program):
    flags = [*LOWERED, "--compare_precision", "--input_file=x.npy", "--max_error=1e-3"]
    found = program.profile(*flags)["precision_comparison"]
    exact = output(program, "--net=float")

    def error(kept):
        return pytest.approx(
            distance(output(program, *LOWERED, "--keep_float32", kept), exact), 1e-3
        )

    errors = {layer["name"]: layer["error"] for layer in found["layers"]}
    assert errors == {"loud": error("quiet*"), "quiet, too": error("loud")}
    assert found["lowered"]["error"] == error("")
    assert found["mixed"]["error"] == error(",".join(found["keep_float32"]))
    assert found["mixed"]["error"] <= 1e-3 < found["lowered"]["error"]
    assert not found["random_inputs"]


def test_the_report_ends_with_a_flag(program):
    flags = ["--compare_precision", "--max_error=0", "--iter=1", "--noroofline", "--html=p.html"]
    *report, flag = program.run(*LOWERED, *flags).stdout.splitlines()
    assert flag in ["--keep_float32 'loud,quiet**too'", "--keep_float32 'quiet**too,loud'"]
    assert any(line.startswith("The inputs are random") for line in report)
    assert max(map(len, report)) <= 100
    code, cells, labels = inspected(
        program.folder,
        ["#precision code", "#precision td", "#roofline-cpu .label"],
        limits=[LIMITS],
        ceilings=[{"precision": "bfloat16", "flops_per_second": 8e11}],
    )
    assert code == [flag]
    assert cells.count("keep in float32") == 2
    assert "bfloat16 800 GFLOP/s" in labels


def test_a_quantised_model_against_its_float_one(program):
    flags = ["--net=int8", "--vs=float", "--compare_precision", "--input_file=x.npy"]
    found = program.profile(*flags)["precision_comparison"]
    exact = output(program, "--net=float")

    def error(w):
        top = (X @ w).max() / 255
        rounded = top * np.clip(np.rint(as_int8(X) @ as_int8(w) / top), 0, 255)
        return np.linalg.norm(rounded - np.maximum(X @ w, 0)) / np.linalg.norm(exact)

    errors = {layer["name"]: layer["error"] for layer in found["layers"]}
    assert errors == {name: pytest.approx(error(w), 0.02) for name, w in W.items()}
    whole = distance(output(program, "--net=int8"), exact)
    assert found["lowered"]["error"] == pytest.approx(whole, 1e-3)
    assert "mixed" not in found


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--precision=int8"], "one of float32, bfloat16, float16"),
        (["--precision=float16"], "only for a GPU"),
        (["--precision=bfloat16", "--opt=0"], "add --opt=1"),
        (["--keep_float32=luod"], "no operator has that name"),
        (["--compare_precision"], "either --precision"),
        (["--max_error=1"], "needs --compare_precision"),
        (["--compare_precision", "--precision=bfloat16", "--max_error=nan"], "at least 0"),
        (["--compare_precision", "--vs=float"], "no integer layer"),
        (["--compare_precision", "--vs=--opt=0"], "both optimised"),
    ],
)
def test_bad_flags(program, flags, cause):
    assert cause in program.error("--net=float", "--iter=1", *flags)
