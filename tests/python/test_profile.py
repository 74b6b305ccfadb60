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


def test_profiles_of_different_shapes_are_compared_only_by_force():
    net = created("one")
    small = workspace.ProfileNet(net, runs=1)
    workspace.FeedBlob("x", np.ones((4, 3), np.float32))
    large = workspace.ProfileNet(net, runs=1)
    with pytest.raises(doppio.Error, match=r"'x' is float32\[4, 3\] here"):
        large.compared_with(small)
    assert "comparison" in large.compared_with(small, force=True).to_dict()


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
