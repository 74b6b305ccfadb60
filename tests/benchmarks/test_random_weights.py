"""A predict net alone: the shapes and values of made-up weights, and finding the inputs."""

import numpy as np
import pytest

IMAGE = "--input_dims=2,6,8,8"


def op(kind, inputs, output, **args):
    fields = {int: "i", float: "f", str: "s", list: "ints"}
    text = "".join(f'arg {{ name: "{k}" {fields[type(v)]}: {v!r} }}' for k, v in args.items())
    return f'op {{ type: "{kind}" input: {inputs.split()} output: {output.split()} {text} }}\n'


def conv(x, y, **args):
    return op("Conv", f"{x} {y}_w {y}_b", y, kernel=1, **args)


def fill(name, *shape):
    return op("XavierFill", "", name, shape=list(shape))


def made_up(program, net, *flags):
    """The shape of every blob from outside, and the sizes that were assumed."""
    profile = program.profile("--net", program.net(net), *flags)
    assumed = {size["name"]: size["size"] for size in profile["random_weights"]["assumed_sizes"]}
    return {blob["name"]: blob["shape"] for blob in profile["inputs"]}, assumed


@pytest.mark.parametrize(
    ("kind", "args", "shapes"),
    [
        ("Conv", {"kernel": 3, "group": 2}, [[10, 3, 3, 3], [10]]),
        ("Conv", {"kernels": [1, 2], "order": "NHWC"}, [[10, 1, 2, 8], [10]]),
        ("ConvTranspose", {"kernel_h": 3, "kernel_w": 2, "group": 2}, [[6, 5, 3, 2], [10]]),
        ("FC", {}, [[10, 384], [10]]),
        ("FC", {"axis": 3, "axis_w": 2}, [[1, 10, 8], [10]]),
        ("FCTransposed", {"axis": 2}, [[64, 10], [10]]),
        ("MatMul", {"trans_a": 1}, [[2, 10]]),
        ("MatMul", {"trans_b": 1}, [[10, 384]]),
        ("SpatialBN", {"is_test": 1}, [[6]] * 4),
        ("InstanceNorm", {"order": "NHWC"}, [[8]] * 2),
        ("LayerNorm", {"axis": 2, "elementwise_affine": 1}, [[64]] * 2),
        ("PRelu", {}, [[6]]),
        ("Add", {"broadcast": 1, "axis": 1}, [[6]]),
    ],
)
def test_each_family_has_its_shapes(program, kind, args, shapes):
    names = [f"w{i}" for i in range(len(shapes))]
    width = ["--dim=w0=10"] if len(shapes[0]) > 1 else []
    found, assumed = made_up(program, op(kind, " ".join(["x", *names]), "y", **args), IMAGE, *width)
    assert ([found[name] for name in names], assumed) == (shapes, {})


def test_a_table_has_two_open_sizes(program):
    flags = ["--input_dims=5", "--input_type=int", "--dim=table=12"]
    shapes, assumed = made_up(program, op("Gather", "table ids", "y"), *flags)
    assert (shapes["table"], assumed) == ([1000, 12], {"table:rows": 1000})


TWO = conv("x", "a") + conv("x", "b")
JOINED = TWO + op("Concat", "a b", "ab sizes")


@pytest.mark.parametrize(
    ("net", "dim", "widths", "assumed"),
    [
        (conv("x", "a") + op("Sum", "a x", "y"), "", [6], ""),
        (TWO + op("Sum", "a b", "y"), "", [64, 64], "a"),
        (TWO + op("Add", "a b", "y"), "b_w=5", [5, 5], ""),
        (TWO + op("Sum", "a b", "y") + op("Sum", "y x", "y"), "", [6, 6], ""),
        (JOINED, "", [64, 64], "ab"),
        (JOINED, "*=3,a*=7", [7, 3], ""),
        (JOINED + op("Sum", "ab x", "y"), "", [4, 2], "a"),
        (JOINED + op("Reshape", "ab", "y old", shape=[2, 128, 64]), "", [64, 64], "a"),
        (conv("x", "a") + op("Reshape", "a", "y old", shape=[2, 3, 3, 8, 8]), "", [9], ""),
        (conv("x", "a") + op("Split", "a", "p q r", axis=1), "", [192], "a"),
        (conv("x", "a") + conv("a", "b", group=24), "", [24, 24], "ab"),
    ],
    ids=range(11),
)
def test_widths_follow_from_the_net_or_are_called_assumed(program, net, dim, widths, assumed):
    shapes, found = made_up(program, net, IMAGE, "--dim", dim)
    assert [shapes[f"{name}_w"][0] for name in "ab"[: len(widths)]] == widths
    assert list(found) == [f"{name}_w" for name in assumed]


def test_equal_concatenations_settle_only_one_of_their_parts(program):
    others = conv("x", "c") + conv("x", "d") + op("Concat", "c d", "cd sizes")
    _, assumed = made_up(program, JOINED + others + op("Sum", "ab cd", "y"), IMAGE)
    assert list(assumed) == ["a_w", "b_w", "c_w"]


def test_given_weights_settle_the_others_but_only_if_that_is_asked_for(program):
    net = TWO + op("FC", "a fc_w fc_b", "y")
    init = ["--init_net", program.net(fill("fc_w", 7, 5 * 64) + fill("b_b", 64), "init")]
    feed = ["--input=x", IMAGE]
    error = program.error("--net", program.net(net), *init, *feed)
    assert "'a_w'" in error
    assert "--allow_incomplete" in error
    shapes, assumed = made_up(program, net, *init, *feed, "--allow_incomplete")
    assert [shapes[name] for name in ("a_w", "b_w", "fc_b")] == [[5, 6, 1, 1], [64, 6, 1, 1], [7]]
    assert assumed == {}


def test_a_misspelt_weight_in_a_file_stays_an_error(program):
    made_up(program, TWO, IMAGE, "--save_weights=w.safetensors")
    misspelt = program.net(TWO.replace("b_w", "b_v"))
    result = program.run("--net", misspelt, "--weights=w.safetensors", IMAGE, status=1)
    assert "'b_v' has to come from outside" in result.stderr


def test_the_report_says_what_was_made_up(program):
    flags = ["--net", program.net(TWO), "--iter=1", "--warmup=0", "--noroofline"]
    result = program.run(*flags)
    report = " ".join(result.stdout.split())
    assert "NOT the times of the trained model" in report
    assert "'x' was assumed to be 1x3x224x224" in report
    assert "assumed a_w=64, b_w=64 whole net" in report
    assert "widths are assumed" in result.stderr

    report = program.run(*flags, IMAGE, "--dim=*=2").stdout
    assert "weights   The weights are random: 4 tensors with 28 elements.\n" in report
    assert "assumed" not in report


def test_a_server_can_be_sized_from_the_net_alone(program):
    flags = ["--input_dims=1,3,side,side", "--sweep_dim=side=2,4", "--callers=1", "--duration=0.01"]
    sweep = program.profile("--net", program.net(TWO), "--dim=*=4", *flags)["sweep"]
    assert [point["dimensions"][0]["size"] for point in sweep] == [2, 4]


def residual_block(i):
    norm = op("SpatialBN", f"c{i} s{i} b{i} m{i} v{i}", "t", is_test=1)
    return conv("x", f"c{i}") + norm + op("Sum", "x t", "x") + op("Relu", "x", "x")


def plain_block(i):
    return op("Conv", f"x w{i}", "t", kernel=1) + op("Relu", "t", "x")


@pytest.mark.parametrize("block", [residual_block, plain_block])
def test_activations_keep_their_size_through_a_deep_net(program, block):
    net = conv("data", "x") + "".join(map(block, range(150)))
    made_up(program, net, "--input_dims=1,6,2,2", "--output=x", "--output_format=npy")
    assert 1e-6 < np.abs(np.load(program.folder / "x.npy")).max() < 1e6


def test_a_quantised_layer_neither_saturates_nor_vanishes(program):
    net = op("Int8Quantize", "x", "q", Y_scale=0.02, Y_zero_point=128)
    net += op("Int8FC", "q w b", "y", Y_scale=3.0, Y_zero_point=128)
    made_up(program, net, IMAGE, "--output=y", "--output_format=npy")
    assert 15 < np.load(program.folder / "y.npy").std() / 3 < 60


@pytest.mark.parametrize(
    ("net", "flag", "cause"),
    [
        (TWO + op("Mul", "a mask", "y"), "--dim=", "no shape for 'mask' follows"),
        (TWO + op("Conv", "a w", "y"), "--dim=", "no shape for 'w' follows"),
        (TWO, "--dim=a_v=3", "did you mean 'a_w'?"),
        (TWO, "--dim=a_w=0", "must be 1 to"),
        (TWO + op("Sum", "a b", "y"), "--dim=a_w=3,b_w=4", "op 2 (Sum -> y)"),
        (op("Conv", "x w", "y", kernel=9), "--dim=", "no widths were found"),
    ],
    ids=range(6),
)
def test_what_does_not_follow_is_refused(program, net, flag, cause):
    assert cause in program.error("--net", program.net(net), IMAGE, flag)


def test_opt_finds_the_input_that_the_init_net_fills(program):
    net = ["--net", program.root / "benchmarks/nets/small_cnn.pbtxt", "--opt=1"]
    found = program.profile(*net)["operators"]
    named = program.profile(*net, "--input=data", "--input_dims=1,3,32,32")["operators"]
    assert [step["holds"] for step in found] == [step["holds"] for step in named]


def test_opt_does_not_choose_among_several_inputs(program):
    init = program.net(
        fill("table", 10, 4) + fill("x", 4) + op("ConstantFill", "", "i", dtype=2), "i"
    )
    net = program.net(op("Gather", "table i", "row") + op("Add", "x row", "y"))
    flags = ["--net", net, "--init_net", init, "--opt=1"]
    assert "seems to take --input i,x" in program.error(*flags)
    assert program.profile(*flags, "--input=i,x")["operators"][0]["type"] == "Gather"


def test_shapes_go_to_the_inputs_in_the_order_of_external_input(program):
    net = op("Relu", "a", "p") + op("Relu", "b", "q") + 'external_input: ["b", "a"]'
    profile = program.profile("--net", program.net(net), "--input_dims=2;3")
    assert {blob["name"]: blob["shape"] for blob in profile["inputs"]} == {"a": [3], "b": [2]}


def test_opt_asks_for_the_shape_of_a_placeholder(program):
    init = program.net(fill("x", 1) + fill("a_w", 2, 3, 1, 1) + fill("a_b", 2), "init")
    result = program.run(
        "--net", program.net(conv("x", "a")), "--init_net", init, "--opt=1", status=1
    )
    assert "'x' is only a placeholder" in result.stderr
