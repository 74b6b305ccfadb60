"""One error lists all the operators that doppio lacks, however the net arrives."""

import numpy as np
import pytest

import doppio
from doppio import core, workspace
from doppio.proto.caffe2_pb2 import Argument, NetDef, OperatorDef, PlanDef


def op(kind, *args):
    return OperatorDef(type=kind, input=["x"], output=["y"], arg=args)


BODY = Argument(name="body", n=NetDef(op=[op("Frobnicate"), op("Rleu")]))
NET = NetDef(name="net", op=[op("Relu"), op("Frobnicate"), op("Quux", BODY)])
HALVES = [NetDef(name="first", op=NET.op[:2]), NetDef(name="second", op=NET.op[2:])]


@pytest.mark.parametrize(
    "call",
    [
        lambda: workspace.CreateNet(NET),
        lambda: workspace.RunNetOnce(NET),
        lambda: workspace.InferShapesAndTypes([NET]),
        lambda: workspace.RunPlan(PlanDef(network=HALVES)),
        lambda: workspace.Predictor(*HALVES),
        lambda: workspace.Predictor.from_weights("absent", NET),
        lambda: core.Net(NET).AddGradientOperators(["y"]),
    ],
)
def test_every_missing_operator_is_listed_with_its_count(call):
    workspace.FeedBlob("x", np.ones(2, np.float32))
    with pytest.raises(doppio.Error) as error:
        call()
    assert str(error.value) == (
        "missing operators: Frobnicate (2), Quux (1), Rleu (1; did you mean 'Relu'?)"
    )
