"""The page in a browser. Each is also checked for its looks, on a laptop and on a phone."""

import json

import pytest
from browser import LEVELS, LIMITS, inspected
from test_profiler import FEED, NAMES, relus

QUICK = ["--iter=2", "--warmup=0", "--noroofline", "--html=p.html", "--json=p.json"]
CEILINGS = {"float32 200 GFLOP/s", *(f"{name} " for name in LEVELS)}


def op(kind, inputs, output, **args):
    text = f'op {{ type: "{kind}" input: {json.dumps(inputs)} output: {json.dumps(output)}'
    for name, value in args.items():
        field = {int: "i", float: "f", list: "ints"}[type(value)]
        text += f' arg {{ name: "{name}" {field}: {value} }}'
    return text + " }\n"


class Net:
    """Collects operators, and the weights that they need."""

    def __init__(self):
        self.ops, self.init = "", 'name: "init"\n'

    def add(self, kind, inputs, output, **args):
        self.ops += op(kind, inputs, output, **args)
        return output

    def weight(self, name, *shape):
        self.init += op("ConstantFill", [], name, shape=list(shape), value=0.01)
        return name

    def profile(self, program, dims, *flags):
        nets = ["--net", program.net(self.ops), "--init_net", program.net(self.init, "init.pbtxt")]
        program.run(*nets, "--input=x", f"--input_dims={dims}", *QUICK, *flags)
        return json.loads((program.folder / "p.json").read_text())


def resnet50():
    """With Caffe2's names, and a sixteenth of the channels."""
    net = Net()

    def conv(x, name, channels, filters, kernel, stride=1):
        name = f"gpu_0/{name}"
        w = net.weight(f"{name}_w", filters, channels, kernel, kernel)
        net.add("Conv", [x, w], name, kernel=kernel, stride=stride, pad=kernel // 2)
        statistics = [net.weight(f"{name}_bn_{s}", filters) for s in ("s", "b", "rm", "riv")]
        return net.add("SpatialBN", [name, *statistics], f"{name}_bn", is_test=1)

    def relu(x):
        return net.add("Relu", [x], x)

    x = net.add(
        "MaxPool", [relu(conv("x", "conv1", 3, 4, 7, 2))], "gpu_0/pool1", kernel=2, stride=2
    )
    channels = 4
    for stage, blocks in enumerate([3, 4, 6, 3]):
        for block in range(blocks):
            name, width = f"res{stage + 2}_{block}_branch", 4 << stage
            stride = 2 if stage > 0 and block == 0 else 1
            y = relu(conv(x, f"{name}2a", channels, width, 1))
            y = relu(conv(y, f"{name}2b", width, width, 3, stride))
            y = conv(y, f"{name}2c", width, 4 * width, 1)
            if block == 0:
                x = conv(x, f"{name}1", channels, 4 * width, 1, stride)
            x, channels = relu(net.add("Sum", [y, x], y)), 4 * width
    x = net.add("AveragePool", [x], "gpu_0/pool5", global_pooling=1)
    net.add("FC", [x, net.weight("gpu_0/pred_w", 10, channels)], "gpu_0/pred")
    return net


def transformer():
    """Six layers, with the names that PyTorch exports."""
    net, x = Net(), "x"

    def dense(x, scope, features, outputs):
        w = net.weight(f"{scope}/weight", outputs, features)
        return net.add("FC", [x, w], f"{scope}/MatMul", axis=2)

    for layer in range(6):
        scope = f"/encoder/layer.{layer}"
        q, k, v = (
            dense(x, f"{scope}/attention/self/{n}", 32, 32) for n in ("query", "key", "value")
        )
        y = net.add("BatchMatMul", [q, k], f"{scope}/attention/self/MatMul", trans_b=1)
        y = net.add("Softmax", [y], f"{scope}/attention/self/Softmax", axis=2)
        y = net.add("BatchMatMul", [y, v], f"{scope}/attention/self/MatMul_1")
        y = dense(y, f"{scope}/attention/output/dense", 32, 32)
        x = net.add("Add", [x, y], f"{scope}/attention/output/Add")
        y = dense(x, f"{scope}/intermediate/dense", 32, 128)
        y = net.add("Tanh", [y], f"{scope}/intermediate/intermediate_act_fn/Tanh")
        x = net.add("Add", [x, dense(y, f"{scope}/output/dense", 128, 32)], f"{scope}/output/Add")
    return net


def deep_net(name_of):
    """400 residual blocks of five operators."""
    net, x = Net(), "x"
    for block in range(400):
        y = net.add("Relu", [x], name_of(block, "relu"))
        branches = [net.add(kind, [y], name_of(block, kind)) for kind in ("Tanh", "Sigmoid")]
        y = net.add("Mul", branches, name_of(block, "mul"))
        x = net.add("Add", [x, y], name_of(block, "sum"))
    return net


def assert_advised(profile, cards):
    assert len(cards) == len(profile["advice"]) == 3
    for card, advice in zip(cards, profile["advice"]):
        assert card.startswith(advice["text"].split(". ")[0])


def assert_labelled(labels, profile):
    assert all(any(label.startswith(name) for label in labels) for name in CEILINGS), labels
    assert set(labels) & {op.get("short_type", op["type"]) for op in profile["operators"]}


def test_resnet50_with_its_backward_pass(program):
    profile = resnet50().profile(program, "1,3,64,64", "--backward")
    cards, labels, passes, types, blocks, nodes, memory = inspected(
        program.folder,
        [
            "#advice h3",
            "#roofline-cpu .label",
            "#by-type .legend li",
            "#by-type .name",
            "#blocks .name",
            "#graph .node.backward .title",
            "#memory .label",
        ],
        """click("#graph button", "backward");
        const closed = "#blocks details:not([open]) > summary";
        while (document.querySelector(closed)) click(closed);""",
        limits=[LIMITS],
    )
    assert_advised(profile, cards)
    assert_labelled(labels, profile)
    assert passes[:2] == ["forward", "backward"]
    assert "ConvGradient × 53" in types  # noqa: RUF001
    assert any(block.startswith("res2 to res5 4 blocks") for block in blocks)
    assert any(block.startswith("res4 6 blocks") for block in blocks)
    assert len([node for node in nodes if node.startswith("res")]) >= 3
    assert any(label.startswith("the workspace holds") for label in memory)


def test_a_transformer_optimised_against_as_written(program):
    profile = transformer().profile(program, "1,16,32", "--opt=1", "--vs=--opt=0")
    cards, labels, blocks, changes, memory, shapes = inspected(
        program.folder,
        [
            "#advice h3",
            "#roofline-cpu .label",
            "#blocks .name b",
            "#comparison .name b",
            "#memory .label",
            "#operators td:last-child",
        ],
        """click("#comparison summary");""",
        limits=[LIMITS],
    )
    assert_advised(profile, cards)
    assert_labelled(labels, profile)
    assert {f"layer.{layer}" for layer in range(6)} < set(blocks)
    assert changes[0] == "whole net"
    assert all("ratio" in row for row in profile["comparison"]["operators"])
    assert any(change.startswith("BatchMatMul+") for change in changes)
    assert any(label.startswith("the arena holds") for label in memory)
    assert any(row.endswith("→ 1×16×128 ") for row in shapes)  # noqa: RUF001


@pytest.mark.parametrize(
    "name_of",
    [
        lambda block, name: f"gpu_0/stage{block // 50}/block{block % 50}/{name}",
        lambda block, name: f"{name}{block}",
    ],
    ids=["scopes", "no scopes"],
)
def test_a_net_of_2000_operators(program, name_of):
    profile = deep_net(name_of).profile(program, "2,8")
    cards, labels, nodes, selection, rows = inspected(
        program.folder,
        ["#advice h3", "#roofline-cpu .label", "#graph .node", "#graph .selection", "#listed > p"],
        """while (!document.querySelector("#graph .node:not([aria-expanded])"))
            click("#graph [aria-expanded=false]");
        click("#graph .node:not([aria-expanded])");
        const filter = document.querySelector("#operators input");
        filter.value = "tanh";
        filter.dispatchEvent(new Event("input"));""",
        limits=[LIMITS],
    )
    assert len(profile["operators"]) == 2000
    assert_advised(profile, cards)
    assert_labelled(labels, profile)
    assert 8 < len(nodes) < 80
    assert selection[0].endswith("→ 2×8")  # noqa: RUF001
    assert rows[0].startswith("400 of 2000 operators")


def test_the_inspection_finds_what_it_looks_for(program):
    program.run("--net", program.net(relus("y")), *FEED, *QUICK)
    spoil = """const [first, second] = document.querySelectorAll("#latency text");
        first.after(first.cloneNode(true));
        second.setAttribute("x", -50);
        document.querySelector("h1").style.width = "2000px";"""
    with pytest.raises(AssertionError, match=r"sideways.*clipped.*overlaps"):
        inspected(program.folder, [], spoil)


def test_names_stay_text(program):
    names = [*NAMES, "W" * 300, f"{NAMES[0]}/1_<b>", f"{NAMES[0]}/2_<b>"]
    net = program.net(f"name: {json.dumps(NAMES[0])} {relus(names)}")
    program.run("--net", net, *FEED, *QUICK, "--verify", "--vs=--opt=1", "--sweep_threads=1")
    title, listed, edges, dots, sections = inspected(
        program.folder,
        ["h1", "#operators .name", "#graph .edge", "#latency .dot", "h2"],
        """click("#operators th", "operator");""",
        limits=[LIMITS],
        advice=[{"text": name, "operators": [0]} for name in NAMES],
    )
    assert (title, listed) == ([NAMES[0]], sorted(names))
    assert len(edges) >= len(names) - 1
    assert len(dots) == 2
    assert {"Against --opt=1", "Accuracy", "Roofline", "What to do first"} < set(sections)


def test_a_slowdown_against_a_baseline(program):
    net = ["--net", program.net(relus("yz")), *FEED, *QUICK]
    program.run(*net)
    change = {"before_ms": 2, "after_ms": 3, "ratio": 1.5, "low": 1.4, "high": 1.6}
    row = {"type": "Relu", "name": "z", **change}
    comparison = {"against": "old.json", "latency": change, "operators": [row]}
    headline, slower = inspected(
        program.folder, [".headline b", "#comparison .value .bad"], comparison=comparison
    )
    assert (headline, slower) == (["50% more time."], ["+50.0%, slower"] * 2)


def test_without_operators(program):
    program.run("--net", program.net(relus("y")), *FEED, *QUICK, "--norun_individual", "--iter=1")
    assert inspected(program.folder, ["h2"], advice=[]) == [["Latency"]]


def test_the_support(program):
    net = Net()
    q = net.add("ConstantFill", ["x"], "q", value=1.0)
    net.add("Attention", [q, q, q], "y", alpha=1.5)
    profile = net.profile(program, "1,1,37,4")
    assert [op.get("mean_support") for op in profile["operators"]] == [None, 37]
    titles, cells = inspected(program.folder, ["#operators th", "#operators td"])
    assert cells[len(titles) + titles.index("mean support")] == "37.0"


def test_nested_nets_ranks_and_devices(program):
    net = Net()
    net.add("Relu", [net.add("Tanh", ["x"], "y")], "z")
    inner, holder = net.profile(program, "2,8")["operators"]
    on_gpu = {**inner, "device": "cuda:0", "copy_ms": inner["time_ms"]}
    rank = dict.fromkeys(["computation_ms", "communication_ms", "waiting_ms", "hidden_ms"], 1)
    nested, ranks, devices, warnings = inspected(
        program.folder,
        ["#nested td", "#ranks .name b", "#devices .name b", "header .warning"],
        operators=[on_gpu, {**holder, "fell_back": True, "nested": [{**inner, "calls": 7}]}],
        gpus=["A GPU"],
        ranks=[{**rank, "bytes": 1e6}] * 2,
    )
    assert nested[:2] == ["1", "Tanhy"]
    assert "7" in nested
    assert (ranks, devices) == (["rank 0", "rank 1"], ["cuda:0", "cpu", "copies"])
    assert warnings[-1] == "For lack of a GPU kernel, 1 operator ran on the CPU."
