"""benchmark_net on ONNX models: free dimensions, valid inputs, the nodes of steps, and saving."""

import csv
import json

import numpy as np
import pytest
from browser import inspected
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file
from test_profiler import NAMES

FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL


def save(program, nodes, inputs, weights=(), name="model"):
    """A node is (type, inputs, output, name), and an input is (name, type, shape)."""
    random = np.random.default_rng(0)
    graph = helper.make_graph(
        [helper.make_node(kind, reads.split(), [y], label) for kind, reads, y, label in nodes],
        "main_graph",
        [helper.make_tensor_value_info(*port) for port in inputs],
        [helper.make_tensor_value_info("y", FLOAT, None)],
        [
            numpy_helper.from_array(random.random(s, np.float32), n)
            for n, s in dict(weights).items()
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    (program.folder / name).write_bytes(model.SerializeToString())
    return ["--net", name]


def taking(program, *inputs):
    return save(program, [("Relu", "x", "y", "")], [*inputs, ("x", FLOAT, [2])])


def fed(program, *flags):
    program.profile(*flags, "--save_inputs=inputs")
    return load_file(program.folder / "inputs")


def sizes(program, *flags):
    return {d["name"]: d["size"] for d in program.profile(*flags)["free_dimensions"]}


@pytest.fixture
def encoder(program):
    nodes = [
        ("Gather", "words input_ids", "w", "/embed/words"),
        ("Gather", "types token_type_ids", "t", "/embed/types"),
        ("Add", "w t", "x", "/embed/Add"),
        ("MatMul", "x weight", "p", "/layer/dense/MatMul"),
        ("Add", "p bias", "h", "/layer/dense/Add"),
        ("Relu", "h", "y", "/layer/Relu"),
    ]
    names = ["input_ids", "token_type_ids", "attention_mask", "position_ids"]
    weights = {"words": (5, 8), "types": (1, 8), "weight": (8, 16), "bias": (16,)}
    return save(program, nodes, [(name, INT64, ["n", "m"]) for name in names], weights)


def test_a_model_needs_no_other_flag(program, encoder):
    report = program.run(*encoder, "--iter=1", "--noroofline").stdout
    assert "\n--dim     n=1, m=128\n" in report
    assert "/layer/{dense/MatMul, dense/Add, Relu}" in report


def test_integers_are_valid(program, encoder):
    inputs = fed(program, *encoder, "--dim", "n=2", "--dim=m=9,m=40")
    assert {array.shape for array in inputs.values()} == {(2, 40)}
    assert set(inputs["input_ids"].flat) == set(range(5))
    assert not inputs["token_type_ids"].any()
    assert (inputs["attention_mask"] == 1).all()
    assert (inputs["position_ids"] == np.arange(40)).all()
    sweep = program.profile(*encoder, "--sweep_batch=1,3")["sweep"]
    assert [point["batch"] for point in sweep] == [1, 3]


def test_a_given_input_sets_the_dimensions_of_the_others(program, encoder):
    inputs = fed(program, *encoder, "--input=input_ids", "--input_dims=3,7", "--input_type=int")
    assert (inputs["input_ids"].dtype, inputs["attention_mask"].shape) == (np.int32, (3, 7))
    np.save(program.folder / "ids.npy", np.array([[4, 0]]))
    inputs = fed(program, *encoder, "--input=input_ids", "--input_file=ids.npy")
    assert (inputs["input_ids"].tolist(), inputs["position_ids"].tolist()) == ([[4, 0]], [[0, 1]])


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (["b", "c", "h", "w"], (1, 3, 224, 224)),
        ([None, None, None, 3], (1, 224, 224, 3)),
        (["seq_len", "batch", 4], (128, 1, 4)),
        (["b", "n", "2*n - 1"], (1, 128, 255)),
    ],
)
def test_a_dimension_gets_a_size_by_its_place_and_name(program, shape, expected):
    assert fed(program, *taking(program, ("data", FLOAT, shape)))["data"].shape == expected


@pytest.mark.parametrize("total", ["past + 1", "past + new", "total", None])
def test_a_decoder_takes_one_step(program, total):
    ports = [("attention_mask", BOOL, ["b", total]), ("ids", INT64, ["b", "new"])]
    net = taking(program, *ports, ("past.key", FLOAT, ["b", 2, "past", 4]))
    inputs = fed(program, *net)
    assert [inputs[name].shape[1] for name in ("attention_mask", "ids")] == [128, 1]
    assert fed(program, *net, "--dim=past=0,new=9")["attention_mask"].shape == (1, 9)
    assert fed(program, *net, f"--dim={total or 'attention_mask:1'}=5")["attention_mask"].size == 5


def test_a_guess_that_the_model_does_not_take_is_changed(program):
    nodes = [("MatMul", "x w", "h", ""), ("Add", "h positions", "y", "")]
    weights = {"w": (80, 6), "positions": (50, 6)}
    net = save(program, nodes, [("x", FLOAT, ["b", "frames", "bins"])], weights)
    assert sizes(program, *net) == {"b": 1, "frames": 50, "bins": 80}
    assert "The sizes were b=1, frames=128, bins=7; --dim" in program.error(*net, "--dim=bins=7")


def test_it_is_optimised_unless_told_not_to(program, encoder):
    steps = program.profile(*encoder, "--verify")
    assert steps["operators"][-1]["nodes"][0] == "/layer/dense/MatMul"
    assert steps["accuracy"]["outputs"][0]["relative_l2_error"] < 1e-5
    assert program.profile(*encoder, "--opt=0")["operators"][-1]["name"] == "/layer/Relu"
    assert 'name: "/layer/Relu"' in program.run(*encoder, "--opt=0", "--print_net").stdout
    assert program.profile(*encoder, "--vs=--opt=0 --dim m=8")["comparison"]["interleaved"]


@pytest.mark.parametrize("file", ["net.pb", "net.pbtxt"])
def test_the_saved_net_gives_the_same_results(program, encoder, file):
    def result(*flags):
        program.profile(*flags, "--output_format=npy")
        return np.load(program.folder / "y.npy")

    first = result(*encoder, f"--save_net={file}", "--save_weights=w", "--save_inputs=inputs")
    assert (b"op {" in (program.folder / file).read_bytes()) == file.endswith("txt")
    for name, array in load_file(program.folder / "inputs").items():
        np.save(program.folder / name, array)
    feed = ["--input=input_ids,token_type_ids", "--input_file=input_ids.npy,token_type_ids.npy"]
    np.testing.assert_array_equal(result("--net", file, "--weights=w", "--opt=1", *feed), first)


def test_the_names_of_nodes_stay_text(program):
    nodes = [
        ("MatMul", "x w", "a", NAMES[1]),
        ("Add", "a bias", "b", NAMES[0]),
        ("Relu", "b", "y", NAMES[2]),
    ]
    net = save(program, nodes, [("x", FLOAT, [NAMES[0], 4])], {"w": (4, 16), "bias": (16,)})
    report = program.run(*net, "--iter=1", "--json=p.json", "--csv=p.csv", "--html=p.html").stdout
    names = [node[3] for node in nodes]
    assert ", ".join(names).replace("\n", r"\x0a") in report
    assert json.loads((program.folder / "p.json").read_text())["operators"][0]["nodes"] == names
    with (program.folder / "p.csv").open(newline="") as file:
        assert next(csv.DictReader(file))["nodes"] == "'" + ", ".join(names)
    held, header = inspected(program.folder, ["#operators .held", "header p"])
    assert held == names
    assert f"{NAMES[0]} = 1" in header


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--dim=k=2", "'k', but the model's inputs have these free dimensions: 'n', 'm'"),
        ("--dim=n", "as in batch=8"),
        ("--dim=n=-1", "as in batch=8"),
        ("--input=bias", "the model's inputs are: input_ids, token_type_ids,"),
        ("--input_dims=1,2", "the model takes 4 blobs"),
    ],
)
def test_a_bad_flag_names_its_cause(program, encoder, flag, cause):
    assert cause in program.error(*encoder, flag)


def test_the_content_tells_the_format(program, encoder):
    model = program.folder / "model"
    model.write_bytes(model.read_bytes()[:100])
    assert "model is not a whole ONNX model" in program.error(*encoder)
    net = ["--net", program.net('op { type: "ConstantFill" output: "y" }', "net.onnx")]
    assert program.profile(*net)["operators"][0]["type"] == "ConstantFill"
    assert "--dim is for an ONNX model" in program.error(*net, "--dim=n=1")


def test_all_that_cannot_run_is_listed(program):
    nodes = [("Frob", "x", "a", ""), ("Frob", "a", "y", ""), ("Relu", "absent", "b", "\x1b")]
    lines = program.run(*save(program, nodes, [("x", FLOAT, [1])]), status=1).stderr.splitlines()
    assert lines[:2] == ["error: the model cannot run:", "  missing operators: Frob (2)"]
    assert lines[2].startswith(r"  Relu '\x1b': 'absent' is not")
