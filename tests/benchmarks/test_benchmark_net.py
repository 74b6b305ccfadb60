"""benchmark_net's flags, reports and errors."""

import json
import os
import pty
import subprocess

import pytest

RELU = 'op { type: "Relu" input: "x" output: "y" }'
FEED_X = ["--input=x", "--input_dims=2,3"]
CONV = """
    op { type: "Conv" input: ["data", "w"] output: "conv" arg { name: "kernel" i: 3 } }
    op { type: "Relu" input: "conv" output: "conv" }"""
CONV_INIT = """
    op { type: "ConstantFill" output: "data" arg { name: "shape" ints: 1 } }
    op { type: "XavierFill" output: "w" arg { name: "shape" ints: [4, 3, 3, 3] } }"""


def test_the_default_report(program):
    report = program.run("--net", program.net(RELU), *FEED_X).stdout
    for part in ["median", "quartiles", "p99", "share", "GFLOP/s", "GB/s", "total"]:
        assert part in report
    assert "2x3 -> 2x3" in report or "limits    none, since" in report  # On a busy machine.
    assert "counts a multiply-add as two" in report


def test_json_beside_the_report(program):
    result = program.run("--net", program.net(RELU), *FEED_X, "--iter=7", "--json=p", "--threads=3")
    profile = json.loads((program.folder / "p").read_text())
    assert (profile["format_version"], profile["net"], profile["threads"]) == (1, "net", 3)
    assert profile["latency_ms"]["runs"] == 7
    assert profile["latency_ms"]["median"] > 0
    assert [(op["type"], op["median_ms"] > 0) for op in profile["operators"]] == [("Relu", True)]
    assert "whole net" in result.stdout
    assert result.stderr == ""


def test_a_placeholder_input_needs_a_shape(program):
    nets = ["--net", program.net(CONV), "--init_net", program.net(CONV_INIT, "init")]
    error = program.error(*nets)
    assert "'data' float32[1]" in error
    assert "--input data --input_dims" in error

    profile = program.profile(*nets, "--input=data", "--input_dims=2,3,8,8")
    assert profile["operators"][0]["outputs"][0]["shape"] == [2, 4, 6, 6]


def test_caffe2s_command_lines_work(program):
    result = program.run(
        *f"""--net {program.net(CONV)} --init_net {program.net(CONV_INIT, "init")}
        --input data --input_dims 1,3,8,8 --input_type float --warmup 1 --iter 2
        --run_individual true --force_engine --engine NNPACK --force_algo --algo WINOGRAD
        --backend nnpack --opt 1 --wipe_cache --measure_memory --text_output false
        --sleep_before_run 0 --sleep_between_iteration 0
        --sleep_between_net_and_operator 0""".split()
    )
    assert "(2 runs)" in result.stdout
    assert "MiB after running" in result.stdout
    assert result.stderr == ""


@pytest.mark.parametrize(
    "flags", [["--norun_individual"], ["--run_individual=0"], ["--run_individual", "false"]]
)
def test_without_the_operators(program, flags):
    assert program.profile("--net", program.net(RELU), *FEED_X, *flags)["operators"] == []


def test_backward_seeds_every_float_output(program):
    net = program.net(RELU + 'op { type: "Concat" input: "x" output: ["z", "sizes"] }')
    profile = program.profile("--net", net, *FEED_X, "--backward")
    backward = [op["type"] for op in profile["operators"] if op["is_gradient"]]
    assert backward == ["Split", "ReluGradient", "Sum"]
    assert profile["forward_ms"]["runs"] == profile["backward_ms"]["runs"] == 1


@pytest.mark.parametrize(("text", "flags"), [('external_output: "y"', []), ("", ["--output=y"])])
def test_backward_starts_from_the_stated_outputs(program, text, flags):
    net = program.net(RELU + 'op { type: "Softmax" input: "y" output: "z" }' + text)
    profile = program.profile("--net", net, *FEED_X, "--backward", *flags)
    assert [op["type"] for op in profile["operators"]] == ["Relu", "Softmax", "ReluGradient"]


def test_backward_names_an_operator_without_a_gradient(program):
    net = program.net('op { type: "Sign" input: "x" output: "y" }')
    assert "Sign has no gradient" in program.error("--net", net, *FEED_X, "--backward")


@pytest.mark.parametrize("dims", ["2x3", "2, 3", " 2 3 ", "[2, 3]", "(2,3)"])
def test_shapes_as_people_type_them(program, dims):
    net = program.net('op { type: "Relu" input: "x" output: "y" }', "nét ü.pbtxt")
    profile = program.profile("--net", net, "--input=x", "--input_dims", dims)
    assert profile["operators"][0]["inputs"][0]["shape"] == [2, 3]


def test_a_memory_limit(program):
    net = program.net('op { type: "ConstantFill" output: "y" arg { name: "shape" ints: 600000 } }')
    assert "the limit is 2.0 MiB" in program.error("--net", net, "--memory_limit=2")


def test_a_net_saved_for_a_gpu(program):
    net = program.net(RELU + "device_option { device_type: 1 cuda_gpu_id: 99 }")
    assert "--device=cpu" in program.error("--net", net, *FEED_X)
    assert len(program.profile("--net", net, *FEED_X, "--device=cpu")["operators"]) == 1


def test_an_unknown_argument_is_a_warning(program):
    net = program.net('op { type: "Softmax" input: "x" output: "y" arg { name: "axsi" i: 0 } }')
    assert "did you mean 'axis'?" in program.run("--net", net, *FEED_X, "--iter=1").stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--net="], "--net FILE"),
        (["--net=absent"], "absent: No such file"),
        (["--init_net=."], "Is a directory"),
        (["other.pbtxt"], "'other.pbtxt' is not a flag"),
        (["--itre=3"], "did you mean 'iter'?"),
        (["--iter=many"], "many"),
        (["--iter=0"], "--iter is 0"),
        (["--warmup=-1"], "--warmup is -1"),
        (["--threads=100000"], "thread count"),
        (["--sleep_before_run=-1"], "--sleep_before_run"),
        (["--device=tpu"], "'tpu'"),
        (["--device=cuda:99"], "CUDA device 99"),
        (["--device=cuda:x"], "'cuda:x'"),
        (["--input=xx"], "did you mean 'x'?"),
        (["--input=", "--input_dims=2;3"], "seems to take --input x"),
        (["--input_dims="], "'x' has no value"),
        (["--input=", "--input_dims="], "--input x --input_dims"),
        (["--input_dims=2y3"], "'2y3'"),
        (["--input_dims=2,-3"], "'-3'"),
        (["--input_dims=2;3"], "names 1 blob, but --input_dims has 2"),
        (["--input_dims=1048576,1048576"], "out of memory"),
        (["--input_type=flaot"], "did you mean 'float'?"),
        (["--input_type=uint8_t"], "'x' uint8[2, 3]"),
        (["--input_file=net.pbtxt"], "cannot use net.pbtxt as an input"),
        (["--output=yy"], "did you mean 'y'?"),
        (["--output_format=csv"], "blob, npy, text"),
        (["--json=absent/p.json"], "no folder absent"),
        (["--describe=relu"], "did you mean 'Relu'?"),
    ],
)
def test_a_bad_flag_names_its_cause(program, flags, cause):
    assert cause in program.error("--net", program.net(RELU), *FEED_X, *flags)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "net.pbtxt is empty"),
        ('name: "n"', "no operators"),
        ('op {\n  tpye: "Relu" }', "net.pbtxt:2:3: OperatorDef has no field 'tpye'"),
        (RELU.replace("Relu", "Rleu"), "did you mean 'Relu'?"),
        (RELU + 'op { type: "MatMul" input: ["y", "y"] output: "\\033z" }', r"MatMul -> \x1bz"),
        (RELU + 'arg { name: "init_net" n { op { type: "Nope" } } }', "in the init net, op 0"),
        (
            'op { type: "Quux" input: "x" } arg { name: "init_net" n { op { type: "Zyzzy" } } }',
            "missing operators: Quux (1), Zyzzy (1)",
        ),
    ],
)
def test_a_bad_net_names_its_cause(program, text, cause):
    assert cause in program.error("--net", program.net(text), *FEED_X)


def test_progress_shows_on_a_terminal(program):
    ours, theirs = pty.openpty()
    command = [program.path, "--net", program.net(RELU), *FEED_X, "--iter=3"]
    subprocess.run(command, cwd=program.folder, stderr=theirs, stdout=subprocess.PIPE, check=True)
    os.close(theirs)
    shown = os.read(ours, 4096)
    os.close(ours)
    assert b"timing: run 1 of 3" in shown


def test_the_operators_are_listed_with_their_devices(program):
    lines = subprocess.check_output([program.path, "--list_ops"], text=True).splitlines()
    devices = dict(line.split(maxsplit=1) for line in lines)
    assert [devices[op] for op in ("Conv", "Conv2D", "Det", "Save")] == [
        "cpu, cuda",
        "cpu, cuda",
        "cpu",
        "host",
    ]


@pytest.mark.parametrize(
    ("name", "flags", "last"),
    [
        ("mul_grad", [], "MulGradient"),
        ("div_grad", [], "DivGradient"),
        ("reduce_sum_grad", [], "ReduceSumGradient"),
        ("dot", [], "MatMul"),
        ("fc", ["--backward"], "FCGradient"),
        ("conv", ["--backward", "--input=X", "--input_dims=1,256,8,8"], "ConvGradient"),
        ("sparsemax", ["--backward"], "SparsemaxGradient"),
        ("entmax15", ["--backward"], "Entmax15Gradient"),
        ("entmax15_vocab", [], "Entmax15"),
        ("entmax_alpha", ["--backward"], "EntmaxBisectGradient"),
        ("compress", [], "BitmaskCompress"),
        ("decompress", [], "BitmaskDecompress"),
        ("bitmask_fc", ["--backward"], "BitmaskFCGradient"),
        ("small_cnn", ["--backward"], "ConvGradient"),
    ],
)
def test_the_example_nets_run(program, name, flags, last):
    profile = program.profile(f"--net={program.root}/benchmarks/nets/{name}.pbtxt", *flags)
    assert profile["operators"][-1]["type"] == last
