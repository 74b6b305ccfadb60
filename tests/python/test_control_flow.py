"""While, Do and If, their gradients, and the modules that build them."""

import numpy as np
import pytest

import doppio
from doppio import brew, control, core, workspace
from doppio.model_helper import ModelHelper
from doppio.net_builder import NetBuilder, ops

F32 = np.float32


def feed(**blobs):
    for name, value in blobs.items():
        workspace.FeedBlob(name, np.asarray(value))


def fetch(*names):
    return [workspace.FetchBlob(name).tolist() for name in names]


def net_of(*lines):
    """From lines such as "Mul x,w y"."""
    net = core.Net("net")
    for line in lines:
        op_type, inputs, outputs = line.split()
        getattr(net, op_type)(inputs.split(","), outputs.split(","))
    return net


def do(net, inputs, outputs, inner, names, **arguments):
    net.CreateScope([], "scope")
    arguments.setdefault("outer_blobs_idx", range(len(names)))
    net.Do(
        [*inputs, "scope"], [*outputs, "scope"], net=inner.Proto(), inner_blobs=names, **arguments
    )
    return net


def count_to(limit):
    """The condition of a WhileNet."""
    with ops.Condition():
        ops.Add([limit + "_count", ops.Const(1)], limit + "_count")
        ops.LE([limit + "_count", limit])


def check_gradients(net, floats, settings):
    """Of the sum of "y", against central differences. One created net serves all settings."""
    gradients = net.AddGradientOperators(["y"])

    def run(setting, **moved):
        feed(**setting, **{**floats, **moved})
        workspace.RunNet(net)
        return workspace.FetchBlob("y").sum(dtype=np.float64)

    feed(**settings[0], **floats)
    workspace.CreateNet(net)
    for setting in settings:
        for name, value in floats.items():
            steps = 0.01 * np.eye(value.size, dtype=F32).reshape(-1, *value.shape)
            ends = [[run(setting, **{name: value + s * d}) for s in (1, -1)] for d in steps]
            run(setting)
            expected = np.reshape([(a - b) / 0.02 for a, b in ends], value.shape)
            actual = workspace.FetchBlob(gradients[name])
            assert actual.shape == value.shape
            np.testing.assert_allclose(actual, expected, 5e-3, 2e-3, err_msg=f"{name} {setting}")


XVW = {"x": F32([0.5, -0.8]), "v": F32([0.9, 0.3]), "w": F32([-0.7, 0.6])}
COUNTS = [{"n": n} for n in (3, 0, 1, 4)]


def test_gradient_of_a_loop_that_overwrites_its_state():
    with NetBuilder(initial_scope=["x", "v", "w", "n"], _use_control_ops=True) as builder:
        ops.Const(0, "n_count")
        ops.Copy("x", "y")
        with ops.WhileNet():
            count_to("n")
            ops.Mul(["y", "w"], "y")
            ops.Tanh(ops.Add(["y", "v"]), "y")
    check_gradients(builder.get()[0], XVW, COUNTS)


def test_gradient_that_takes_several_iterations_to_arrive():
    loop = net_of("Sin v y", "Mul w,w v", "Copy x t", "Copy w x", "Copy t w", "Add i,one i")
    net = core.Net("plain")
    for value, name in (0, "i"), (1, "one"), (False, "go"):
        net.Const(value, name)
    net.Copy("x0", "x")
    net.Cos("x0", "y")
    net.While("go", [], loop_net=loop.Proto(), cond_net=net_of("LT i,n go").Proto())
    check_gradients(net, {"x0": XVW["x"], "v": XVW["v"], "w": XVW["w"]}, COUNTS)


def test_gradient_of_nested_loops_branches_and_a_condition_that_computes():
    with NetBuilder(initial_scope=["x", "v", "w", "n"], _use_control_ops=True) as builder:
        ops.Const(0, "n_count")
        ops.Copy("x", "y")
        with ops.WhileNet():
            with ops.Condition():
                ops.Mul(["y", "v"], "y")
                ops.Add(["n_count", ops.Const(1)], "n_count")
                ops.LE(["n_count", "n"])
            ops.Copy("n_count", "m")
            ops.Const(0, "m_count")
            with ops.WhileNet():
                count_to("m")
                with ops.IfNet(ops.LT(["m_count", ops.Const(2)])):
                    ops.Sin(ops.Add(["y", "w"]), "y")
                with ops.Else():
                    ops.Mul(["y", "x"], "y")
            with ops.IfNet(ops.EQ(["m", ops.Const(3)])):
                ops.Sqr("w", "y")
    check_gradients(builder.get()[0], XVW, COUNTS)


def test_gradient_of_a_loop_with_a_growing_state_and_a_table():
    with NetBuilder(initial_scope=["x", "table", "n"], _use_control_ops=True) as builder:
        ops.Const([0], "n_count")
        ops.Copy("x", "y")
        with ops.WhileNet():
            count_to("n")
            longer, _ = ops.Concat(["y", ops.Gather(["table", "n_count"])], 2, axis=0)
            ops.Sin(longer, "y")
    check_gradients(builder.get()[0], {"x": XVW["x"], "table": F32([1, 2, 3, 4, 5]) / 4}, COUNTS)


def test_gradient_of_a_do_that_renames():
    inner = net_of("Mul v,x t", "Tanh t t", "Mul t,v out")
    net = do(core.Net("outer"), ["x", "v"], ["u"], inner, ["v", "x", "out"])
    net.Mul(["u", "w"], "y")
    check_gradients(net, XVW, [{}])
    assert not workspace.HasBlob("t")


def test_gradient_of_brews_cond_keeps_the_name_of_an_overwritten_blob():
    model, then = ModelHelper("model"), ModelHelper("then")
    model.net.Mul(["x", "v"], "z")
    then.net.Mul(["z", "w"], "z")
    brew.cond(model, "c", ["z", "w"], then)
    model.net.Sin("z", "y")
    check_gradients(model.net, XVW, [{"c": c} for c in (False, True, False, True)])
    expected = np.cos(XVW["x"] * XVW["v"] * XVW["w"]) * XVW["w"]
    np.testing.assert_allclose(workspace.FetchBlob("z_grad"), expected, 1e-5)


def test_the_backward_pass_of_a_loop_sees_each_iterations_random_mask():
    with NetBuilder(initial_scope=["x", "n"], _use_control_ops=True) as builder:
        ops.Const(0, "n_count")
        ops.Copy("x", "y")
        with ops.WhileNet():
            count_to("n")
            ops.Dropout("y", ["y", "mask"], ratio=0.5, is_test=0)
    (net,) = builder.get()
    gradient = net.AddGradientOperators(["y"])["x"]
    feed(x=np.ones(5000, F32), n=3)
    workspace.CreateNet(net)
    for _ in range(3):
        workspace.RunNet(net)
        assert set(fetch("y")[0]) == {0, 8}
        assert fetch(gradient) == fetch("y")


def test_brews_loop_in_a_workspace_a_predictor_and_shape_inference():
    model, body, test, then = (ModelHelper(name) for name in ("model", "body", "test", "then"))
    model.net.Const(0, "i")
    model.net.Copy("x", "y")
    test.net.LT(["i", "n"], "go")
    body.net.Add(["i", body.net.Const(1)], "i")
    body.net.FC(["y", "w"], "y")
    then.net.Negative("y", "y")
    brew.cond(body, body.net.EQ(["i", body.net.Const(2)]), ["y"], then)
    brew.loop(model, "go", ["i", "n", "y", "w"], body, test)
    model.net.Proto().external_output[:] = ["y"]
    init = core.Net("init")
    w = F32([[1, 2], [0, 3]])
    init.Const(w, "w")
    workspace.RunNetOnce(init)
    predictor = workspace.Predictor(init, model.net)
    for n, rows in (3, 1), (0, 2), (1, 2), (3, 700):
        x = np.ones((rows, 2), F32)
        expected = x @ np.linalg.matrix_power(w.T, n) * (-1 if n >= 2 else 1)
        feed(x=x, n=n)
        assert workspace.InferShapesAndTypes([model.net])[0]["y"] == [rows, 2]
        workspace.RunNetOnce(model.net)
        np.testing.assert_array_equal(workspace.FetchBlob("y"), expected)
        np.testing.assert_array_equal(predictor.run({"x": x, "n": np.array(n)})[0], expected)


def test_brews_cond_in_a_predictor():
    model, then = ModelHelper("model"), ModelHelper("then")
    model.net.Negative("x", "y")
    then.net.Sqr(then.net.Add(["x", "x"]), "y")
    positive = model.net.GT([model.net.SumElements("x"), model.net.Const(0.0)])
    brew.cond(model, positive, ["x", "y"], then)
    predictor = workspace.Predictor(core.Net("init"), model.net)
    assert [predictor.run([F32([x])])[0].item() for x in (3, -2, 1)] == [36, 2, 4]


def test_a_shape_that_a_loop_changes_is_unknown():
    net = core.Net("net")
    net.While("go", [], loop_net=net_of("Copy b a", "Transpose b b").Proto())
    feed(go=False, a=np.ones((2, 3), F32), b=np.ones((2, 3), F32))
    assert "a" not in workspace.InferShapesAndTypes([net])[0]


@pytest.mark.parametrize(
    ("names", "positions", "words"),
    [
        (["a", "b"], [0], "2 names"),
        (["a", "b"], [0, 2], "out of range"),
        (["a", "b"], [0, -1], "out of range"),
        (["a", "a"], [0, 1], "'a' twice"),
        (["a", "b"], [1, 1], "'y' twice"),
        (["b", "a"], [0, 1], "'x' is no output"),
        (["c", "b"], [0, 1], "'a' has no value"),
    ],
)
def test_bad_bindings(names, positions, words):
    feed(x=F32([1]), a=F32([2]))
    net = do(core.Net("net"), ["x"], ["y"], net_of("Relu a b"), names, outer_blobs_idx=positions)
    with pytest.raises(doppio.Error, match=words):
        workspace.RunNetOnce(net)


def test_a_gradient_do_of_caffe2s_reads_the_last_run():
    net = do(core.Net("net"), ["x"], ["y"], net_of("Sqr a t", "Copy t b"), ["a", "b"])
    net.HasScope("scope", "before")
    backward = {"net": net_of("Mul t,a d").Proto(), "saved_fwd_blobs": ["t"]}
    net.Do("scope", ["z", "scope"], inner_blobs=["d"], outer_blobs_idx=[0], **backward)
    net.HasScope("scope", "after")
    feed(x=F32([3]))
    workspace.RunNetOnce(net)
    assert fetch("z", "before", "after") == [[27], True, False]
    with pytest.raises(doppio.Error, match="call AddGradientOperators again"):
        workspace.RunOperatorOnce(net.Proto().op[3])


def test_blocks_that_become_steps():
    with NetBuilder() as builder:
        total = ops.Const(0)

        def add(value):
            ops.Add(
                [total, value if isinstance(value, core.BlobReference) else ops.Const(value)], total
            )

        with ops.loop(4) as outer:
            with ops.If(ops.EQ([outer.iter(), ops.Const(0)])) as first:
                add(1000)
            with first.Elif(ops.LT([outer.iter(), ops.Const(2)])) as second:
                add(100)
            with second.Else(), ops.loop(outer.iter()) as inner:
                add(inner.iter())
        with ops.stop_guard() as left:
            ops.stop()
            add(7777)
        with ops.stop_guard() as ended:
            ops.stop_if(ops.Const(False))
        with ops.loop():
            add(10)
            ops.stop_if(ops.GT([total, ops.Const(1125)]))
    workspace.RunPlan(core.Plan(core.to_execution_step(builder)))
    assert fetch(total, left.has_stopped(), ended.has_stopped()) == [1134, True, False]


def test_misplaced_blocks():
    with NetBuilder():
        with pytest.raises(doppio.Error, match="must follow an IfNet"):
            ops.Else()
        with pytest.raises(doppio.Error, match="needs a count"), ops.loop():
            pass
        with pytest.raises(doppio.Error, match="reads 'unknown'"), ops.IfNet(ops.Const(True)):
            ops.Relu("unknown")
    assert not hasattr(ops, "Relu")


def test_the_plan_helpers():
    def below(limit):
        net = core.Net("below")
        net.AddExternalOutput(net.LT(["i", net.Const(limit)]))
        return net

    def add(value):
        net = core.Net("add")
        net.Add(["i", net.Const(value)], "i")
        return net

    def result(step):
        feed(i=0, yes=True)
        workspace.RunPlan(core.Plan(step))
        return fetch("i")[0]

    assert result(control.For("f", [add(1), control.Do("d", add(2))], 3)) == 9
    assert result(control.While("w", below(5), add(2))) == 6
    assert result(control.While("w", below(0), add(2))) == 0
    assert result(control.DoWhile("w", below(0), add(2))) == 2
    assert result(control.Until("u", below(1), add(2))) == 0
    assert result(control.DoUntil("u", below(-3), add(-1))) == -4
    assert result(control.For("f", [control.While("w", below(5), add(2)), add(-3)], 2)) == 2
    assert result(control.If("i", below(1), add(5), add(100))) == 5
    assert result(control.IfNot("i", "yes", add(5), add(100))) == 100
    assert result(control.Switch("s", (below(1), add(5)), (below(1), add(1)), ("yes", add(2)))) == 7
    assert result(control.SwitchNot("s", (below(0), add(5)), ("yes", add(2)))) == 5
    assert result(control.DoParallel("p", add(1), add(2))) == 3
    both = control.MergeConditionNets("both", [below(9), below(3)], "And")
    assert result(control.While("w", both, add(1))) == 3
