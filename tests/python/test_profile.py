import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import doppio
from doppio import core, workspace

X = np.ones((2, 3), np.float32)


def created(name):
    net = core.Net(name)
    net.Relu("x", "y")
    workspace.FeedBlob("x", X)
    workspace.CreateNet(net)
    return net


def test_a_profile_in_every_format():
    profile = workspace.ProfileNet(created("one"), runs=7, against=created("two"), verify=True)
    fields = profile.to_dict()
    assert fields["latency_ms"]["runs"] == 7
    assert fields["comparison"]["interleaved"]
    assert fields["accuracy"]["outputs"] == [{"name": "y", "max_error": 0, "relative_l2_error": 0}]
    # A busy machine gives no roofline, and says why.
    assert ("Most worth working on" in str(profile)) == (not fields["why_no_roofline"])
    assert all("Relu" in text for text in (profile.to_csv(), profile.to_trace(), profile.to_html()))
    again = doppio.Profile.from_json(profile.to_json())
    assert profile.compared_with(again).to_dict()["comparison"]["latency"]["ratio"] == 1
    with pytest.raises(doppio.Error, match="not a profile"):
        doppio.Profile.from_json("[]")


def test_a_notebook_gets_the_page_in_a_sandbox():
    profile = workspace.ProfileNet(created('"></iframe><b>&amp;'), runs=1)
    elements = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: elements.append((tag, dict(attributes)))
    parser.feed(profile._repr_html_())
    ((tag, attributes),) = elements
    assert (tag, attributes["sandbox"]) == ("iframe", "allow-scripts")
    assert attributes["srcdoc"] == profile.to_html()


def test_profiles_of_different_shapes_are_compared_only_by_force():
    net = created("one")
    small = workspace.ProfileNet(net, runs=1)
    workspace.FeedBlob("x", np.ones((4, 3), np.float32))
    large = workspace.ProfileNet(net, runs=1)
    with pytest.raises(doppio.Error, match=r"'x' is float32\[4, 3\] here"):
        large.compared_with(small)
    assert "comparison" in large.compared_with(small, force=True).to_dict()


def test_a_calibration_tells_a_slower_net_from_a_slower_machine():
    net = created("one")
    measured = workspace.ProfileNet(net, warmup=0, runs=1, calibrate=True)

    def steady(work, machine):
        fields, rounds = measured.to_dict(), [machine] * 8
        times = {"net_ms": [work * machine] * 8, "scalar_ms": rounds, "arithmetic_ms": rounds}
        fields["calibration"].update(times, memory=[])
        return doppio.Profile.from_json(json.dumps(fields))

    cases = [steady(1, 1.3), steady(1.2, 0.8), steady(1, 10)]
    answers = [case.compared_with(steady(1, 1)).is_slower(0.05) for case in cases]
    assert answers == [False, True, None]
    with pytest.raises(doppio.Error, match="has not been compared"):
        measured.is_slower(0.05)
    with pytest.raises(ValueError, match="does not go with against"):
        workspace.ProfileNet(net, against=net, calibrate=True)
    predictor = workspace.Predictor(b"", net)
    assert "calibration" in predictor.profile({"x": X}, runs=1, calibrate=True).to_dict()


def test_the_first_releases_json_is_a_report_and_a_baseline():
    path = Path(__file__).parents[1] / "benchmarks/data/profile_first_release.json"
    old = doppio.Profile.from_json(path.read_bytes())
    assert "median 0.00761 ms" in str(old)
    assert '"median": 0.0076115' in old.to_html()
    compared = workspace.ProfileNet(created("one"), runs=1).compared_with(old, force=True)
    assert compared.to_dict()["comparison"]["latency"]["before_ms"] == 0.0076115


def test_a_sampler_watches_a_net():
    net, sampler = created("one"), doppio.Sampler(every=2)
    workspace.Observe(net, sampler)
    workspace.RunNet(net, 7)
    workspace.Observe(net, None)
    workspace.RunNet(net, 7)
    assert sampler.profile(roofline=True).to_dict()["latency_ms"]["runs"] == 3


def test_a_predictor_is_profiled_and_observed():
    net = core.Net("net")
    net.Relu("x", "x").Mul(["x"], "y").Relu([], "y")
    predictor, sampler = workspace.Predictor(b"", net), doppio.Sampler(1)
    assert predictor.profile({"x": X}, runs=1).to_dict()["operators"][1]["type"] == "Mul+Relu"
    predictor.observe(sampler)
    predictor.run([X])
    assert sampler.profile().to_dict()["latency_ms"]["runs"] == 1


def two_layers(**options):
    init, net = core.Net("init"), core.Net("net")
    for weight in ("v", "w"):
        init.GaussianFill([], weight, shape=[128, 128])
    net.FC([net.FC(["x", "v"], "h"), "w"], "y")
    return workspace.Predictor(init, net, **options)


def test_precisions_are_compared_without_changing_the_predictor():
    predictor, steps = two_layers(), []
    inputs = {"x": np.random.default_rng(0).random((3, 128), np.float32)}
    (before,) = predictor.run(inputs)
    profile = predictor.compare_precision(
        inputs, max_error=0, warmup=0, runs=1, progress=lambda *step: steps.append(step)
    )
    assert steps == [(0, 2), (1, 2)]
    assert sorted(profile.keep_float32) == ["h", "y"]
    found = profile.to_dict()["precision_comparison"]
    assert all(1e-4 < layer["error"] < 1e-2 for layer in found["layers"])
    assert found["mixed"]["error"] == 0
    # Another rank compiles the net again, from the weights that the Predictor has kept.
    np.testing.assert_array_equal(predictor.run(inputs)[0], before)
    np.testing.assert_array_equal(predictor.run({"x": inputs["x"][:, None]})[0], before)
    rest = predictor.compare_precision(inputs, keep_float32=["h"], warmup=0, runs=1).to_dict()
    assert [layer["name"] for layer in rest["precision_comparison"]["layers"]] == ["y"]


def test_what_a_comparison_of_precisions_refuses():
    inputs, brief = {"x": np.ones((1, 128), np.float32)}, {"warmup": 0, "runs": 1}
    with pytest.raises(doppio.Error, match="takes a Predictor in float32"):
        two_layers(precision="bfloat16").compare_precision(inputs)
    predictor = two_layers()
    with pytest.raises(doppio.Error, match="must be a lower one"):
        predictor.compare_precision(inputs, "float32")
    with pytest.raises(ZeroDivisionError):
        predictor.compare_precision(inputs, progress=lambda done, _: 1 / done, **brief)
    assert predictor.run(inputs)[0].shape == (1, 128)
    noisy = core.Net("noisy")
    noisy.UniformFill("x", "y")
    with pytest.raises(doppio.Error, match="differ from run to run"):
        workspace.Predictor(b"", noisy).compare_precision(inputs, **brief)


def test_the_batch_of_an_embedding_bag_is_its_number_of_lengths():
    workspace.FeedBlob("table", np.ones((50, 4), np.float32))
    workspace.FeedBlob("ids", np.arange(7))
    workspace.FeedBlob("lengths", np.int32([3, 0, 4]))
    net = core.Net("bags")
    net.SparseLengthsSum(["table", "ids", "lengths"], "y")
    workspace.CreateNet(net)
    assert "at a batch of 3" in str(workspace.ProfileNet(net, warmup=0, runs=2))
