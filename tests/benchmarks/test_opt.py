import numpy as np
import pytest

FEED = ["--input=data", "--input_dims=2,3,32,32"]


@pytest.fixture
def cnn(program):
    return ["--net", program.root / "benchmarks/nets/small_cnn.pbtxt"]


def test_the_profile_says_what_each_step_holds(program, cnn):
    steps = program.profile(*cnn, *FEED, "--opt=1")["operators"]
    assert [(op["type"], op["holds"]) for op in steps[:3]] == [
        ("ToChannelsLast", []),
        ("Conv+Relu", [0, 1]),
        ("MaxPool", [2]),
    ]
    assert steps[1]["name"] == "conv1"


@pytest.mark.parametrize("output", ["conv1,prob", "*"])
def test_the_outputs_are_the_same(program, cnn, output):
    for opt in "01":
        files = [f"--output={output}", f"--output_folder={opt}", "--output_format=npy"]
        program.run(*cnn, *FEED, f"--opt={opt}", "--iter=1", *files)
    for name in ("conv1.npy", "prob.npy"):
        plain, optimised = (np.load(program.folder / opt / name) for opt in "01")
        np.testing.assert_allclose(optimised, plain, atol=1e-5)


def test_the_optimised_net_can_be_printed(program, cnn):
    assert 'type: "PackedConv"' in program.run(*cnn, *FEED, "--opt=1", "--print_net").stdout
    assert 'type: "Conv"' in program.run(*cnn, "--print_net").stdout


@pytest.mark.parametrize(
    ("flag", "mentioned"), [("--opt=0", True), ("--opt=1", False), ("--backward", False)]
)
def test_the_report_mentions_the_flag_where_it_would_help(program, cnn, flag, mentioned):
    assert (
        "--opt=1" in program.run(*cnn, *FEED, flag, "--iter=1", "--warmup=0").stdout
    ) == mentioned


def test_what_would_be_timed_wrongly_is_refused(program, cnn):
    fill = program.net('op { type: "ConstantFill" output: "y" }')
    assert "--opt needs --input" in program.error("--net", fill, "--opt=1")
    assert "--backward" in program.error(*cnn, *FEED, "--opt=1", "--backward")
    net = program.net(
        'op { type: "Add" input: ["w", "data"] output: "w" }'
        'arg { name: "init_net" n { op { type: "ConstantFill" output: "w" } } }'
    )
    assert "writes to its weight 'w'" in program.error("--net", net, *FEED, "--opt=1")
