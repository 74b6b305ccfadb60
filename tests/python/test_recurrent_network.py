"""RecurrentNetwork against its own step net, written out once for each step."""

import numpy as np
import pytest
from google.protobuf import text_format

from doppio import core, workspace

BATCH, SIZE = 3, 5
WEIGHTS = {"W": (SIZE, SIZE), "V": (SIZE, SIZE), "b": (SIZE,), "G": (4 * SIZE, SIZE)}

# Each reads x, h and c, and writes h1 and c1.
STEP_NETS = {
    "lstm": ["FC h,G g axis=2", "FC x,G i axis=2", "Sum g,i g", "LSTMUnit h,c,g,lengths,t h1,c1"],
    "two_layers": [
        *("FC h,W,b a axis=2", "Sum a,x a", "Tanh a h1"),
        *(
            "FC h1,V,b i axis=2",
            "FCTransposed c,W r axis=2",
            "Sum i,r r",
            "Tanh r s",
            "Sum s,h1 c1",
        ),
    ],
    "no_cycle": ["FC x,W,b h1 axis=2", "FC h,V c1 axis=2"],
    "computed_weights": ["Mul W,V U", "FC h,U a axis=-1", "Mul a,x h1", "Sum c,x c1"],
    "varying_weights": [
        *("Squeeze c w dims=0", "FC x,w a axis=2", "FC h,w e axis=2"),
        *("BatchMatMul a,h h1", "BatchMatMul e,x p", "Tanh p c1"),
    ],
    "flattened": ["Squeeze h m dims=0", "FC m,W,b a", "Add x,a h1", "Tanh h1 h1", "Copy h c1"],
}


def parse(line, rename=str):
    kind, inputs, outputs, *args = line.split()
    args = {name: int(value) for name, value in (arg.split("=") for arg in args)}
    args = {name: [value] if name == "dims" else value for name, value in args.items()}
    blobs = ([rename(name) for name in names.split(",")] for names in (inputs, outputs))
    return core.CreateOperator(kind, *blobs, **args)


def net_of(*ops):
    net = core.Net("net")
    net.Proto().op.extend(ops)
    return net


def recurrent(lines, as_text=False, **changes):
    step = net_of(*map(parse, lines)).Proto()
    outputs = ["h_all", "c_all", "c_last"]
    args = {
        "step_net": text_format.MessageToString(step) if as_text else step,
        "timestep": "t",
        "recurrent_states": ["hs", "cs"],
        "initial_recurrent_state_ids": [1, 2],
        "link_internal": ["x", "h", "h1", "c", "c1"],
        "link_external": ["X", "hs", "hs", "cs", "cs"],
        "link_offset": [0, 0, 1, 0, 1],
        "alias_src": ["hs", "cs", "cs"],
        "alias_dst": outputs,
        "alias_offset": [1, 1, -1],
        "param": [3, 4, 5, 6],
        "outputs_with_grads": [0, 1, 2],
    }
    inputs = ["X", "h0", "c0", *WEIGHTS]  # The lengths are not listed.
    return core.CreateOperator("RecurrentNetwork", inputs, [*outputs, "saved"], **args | changes)


def unrolled(lines, steps):
    net = core.Net("unrolled")
    net.Split("X", [f"x@{t}" for t in range(steps)], axis=0)
    net.Copy("h0", "h1@-1")
    net.Add(["zeros", "c0"], "c1@-1")
    for t in range(steps):
        net.ConstantFill([], f"t@{t}", shape=[1], value=t, dtype=core.DataType.INT32)
        names = {name: name for name in [*WEIGHTS, "lengths"]}
        names |= {"h": f"h1@{t - 1}", "c": f"c1@{t - 1}"}
        net.Proto().op.extend(parse(line, lambda n: names.get(n, f"{n}@{t}")) for line in lines)  # noqa: B023
    for state in "hc":
        rows = [f"{state}1@{t}" for t in range(steps)]
        net.Concat(rows, [f"{state}_all", f"{state}_sizes"], axis=0)
    net.Copy(f"c1@{steps - 1}", "c_last")
    return net


def feed(steps):
    random = np.random.default_rng(steps)
    rows, row = (steps, BATCH, SIZE), (1, BATCH, SIZE)
    shapes = {"X": rows, "h0": row, "c0": (SIZE,), **WEIGHTS}
    shapes |= {"dh_all": rows, "dc_all": rows, "dc_last": row}
    for name, shape in shapes.items():
        workspace.FeedBlob(name, random.uniform(-0.5, 0.5, shape).astype(np.float32))
    workspace.FeedBlob("zeros", np.zeros(row, np.float32))
    workspace.FeedBlob("lengths", np.int32([4, 0, 2]))


def differentiated(net):
    """Returns a function that fetches the outputs and the gradients."""
    outputs = ["h_all", "c_all", "c_last"]
    gradients = net.AddGradientOperators({name: f"d{name}" for name in outputs})
    return lambda: (
        {name: workspace.FetchBlob(name) for name in outputs}
        | {
            name: workspace.FetchBlob(gradients[name]) if name in gradients else 0
            for name in ["X", "h0", "c0", *WEIGHTS]
        }
    )


@pytest.mark.parametrize("name", STEP_NETS)
def test_outputs_and_gradients_at_changing_lengths(name):
    feed(1)
    net = net_of(recurrent(STEP_NETS[name], as_text=name == "lstm"))
    fetch = differentiated(net)
    workspace.CreateNet(net)
    for steps in (4, 1, 6):
        feed(steps)
        workspace.RunNet(net)
        results = fetch()
        plain = unrolled(STEP_NETS[name], steps)
        fetch_plain = differentiated(plain)
        workspace.RunNetOnce(plain)
        for blob, expected in fetch_plain().items():
            np.testing.assert_allclose(results[blob], expected, atol=1e-5, err_msg=blob)


def test_no_steps():
    feed(0)
    net = net_of(recurrent(STEP_NETS["lstm"]))
    fetch = differentiated(net)
    workspace.RunNetOnce(net)
    results = fetch()
    assert results["h_all"].shape == results["X"].shape == (0, BATCH, SIZE)
    assert (results["c_last"] == workspace.FetchBlob("c0")).all()
    assert not results["G"].any()
    np.testing.assert_allclose(results["c0"], workspace.FetchBlob("dc_last").sum((0, 1)), atol=1e-6)


def test_a_window_sees_the_row_that_its_step_wrote():
    feed(4)
    workspace.FeedBlob("h0", np.zeros((2, BATCH, SIZE), np.float32))
    links = {"link_offset": [0, 0, 2, 0, 1], "link_window": [1, 3, 1, 1, 1]}
    net = net_of(recurrent(["Copy x h1", "ReduceFrontSum h c1"], **links))
    workspace.RunNetOnce(net)
    x = workspace.FetchBlob("X")
    sums = [x[max(t - 2, 0) : t + 1].sum(0) for t in range(4)]
    np.testing.assert_allclose(workspace.FetchBlob("c_all"), sums, atol=1e-6)
    with pytest.raises(RuntimeError, match="no gradient"):
        net.AddGradientOperators(["c_all"])


def test_dropout_has_a_mask_for_each_step_and_its_gradient_follows_it():
    feed(40)
    net = net_of(recurrent(["Dropout x h1,mask is_test=0", "Copy c c1"]))
    fetch = differentiated(net)
    workspace.RunNetOnce(net)
    kept = fetch()["h_all"] != 0
    assert len({mask.tobytes() for mask in kept}) > 30
    np.testing.assert_allclose(fetch()["X"], 2 * kept * workspace.FetchBlob("dh_all"))


def test_inference_sees_new_weights_and_agrees_with_a_predictor():
    feed(4)
    net = net_of(recurrent(STEP_NETS["lstm"], outputs_with_grads=[]))
    workspace.CreateNet(net)
    workspace.RunNet(net)
    workspace.FeedBlob("G", 2 * workspace.FetchBlob("G"))
    workspace.RunNet(net)
    result = workspace.FetchBlob("h_all")
    workspace.RunNetOnce(unrolled(STEP_NETS["lstm"], 4))
    np.testing.assert_allclose(result, workspace.FetchBlob("h_all"), atol=1e-6)

    init = core.Net("init")
    for name in ["h0", "c0", *WEIGHTS]:
        value = workspace.FetchBlob(name)
        init.GivenTensorFill([], name, shape=value.shape, values=value.ravel())
    init.GivenTensorIntFill([], "lengths", shape=[BATCH], values=[4, 0, 2])
    net.Proto().external_output.append("h_all")
    predictor = workspace.Predictor(init, net)
    for steps in (4, 2):
        (got,) = predictor.run({"X": workspace.FetchBlob("X")[:steps]})
        np.testing.assert_allclose(got, result[:steps], atol=1e-6)


def test_shapes_are_inferred():
    feed(4)
    net = net_of(recurrent(STEP_NETS["lstm"]))
    gradients = net.AddGradientOperators({"c_last": "dc_last"})
    shapes, _ = workspace.InferShapesAndTypes([net])
    assert shapes["h_all"] == [4, BATCH, SIZE]
    assert shapes["c_last"] == [1, BATCH, SIZE]
    assert shapes[str(gradients["c0"])] == [SIZE]


@pytest.mark.parametrize(
    ("lines", "changes", "message"),
    [
        (["Copy x h1"], {}, "must write one link to the state 'cs'"),
        (["Copy x h1", "Copy W c1"], {}, r"op 1 \(Copy -> c1\).*linked to a row of"),
        (["Copy x h1", "Copy c c1", "Relu W W"], {}, "overwrites the outer blob 'W'"),
        (["Copy x h1", "Add c,typo c1"], {}, "'typo' does not exist"),
        (STEP_NETS["lstm"], {"link_offset": [1, 0, 1, 0, 1]}, "'x' reaches row 4"),
        (STEP_NETS["lstm"], {"link_offset": [0, 0, 0, 0, 1]}, "'h1' reaches row 3"),
        (STEP_NETS["lstm"], {"link_offset": [0]}, "equally long"),
        (STEP_NETS["lstm"], {"alias_offset": [1, 6, -1]}, "has 5 rows"),
        (STEP_NETS["lstm"], {"initial_recurrent_state_ids": [1, 9]}, "there are 7 inputs"),
        (STEP_NETS["lstm"], {"initial_recurrent_state_ids": [1, 3]}, "initial state 'W'"),
    ],
)
def test_errors_name_the_cause(lines, changes, message):
    feed(4)
    with pytest.raises(RuntimeError, match=message):
        workspace.RunOperatorOnce(recurrent(lines, **changes))
