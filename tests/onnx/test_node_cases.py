"""ONNX's own operator tests. A model may be refused, but never gives a wrong result."""

import numpy as np
from mutations import mutated, runs
from node_cases import node_cases

import doppio
from doppio import workspace


def is_close(got, want, tolerance):
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return False
    if want.dtype.kind != "f":
        return np.array_equal(got, want)
    rounding = 5e-3 if want.dtype == np.float16 else 1e-5
    largest = np.abs(want[np.isfinite(want)]).max(initial=1)
    return np.allclose(got, want, max(tolerance, rounding), rounding * largest, equal_nan=True)


def test_none_is_wrong():
    right, wrong = [], []
    for case in node_cases():
        inputs, outputs = case.data_sets[0]
        try:
            results = workspace.Predictor.from_onnx(case.model).run(list(inputs))
        except doppio.Error:
            continue
        pairs = zip(results, map(np.asarray, outputs), strict=True)
        (right if all(is_close(*pair, case.rtol) for pair in pairs) else wrong).append(case.name)
    assert wrong == []
    assert len(right) > len(node_cases()) / 2


def test_a_changed_model_runs_or_is_refused():
    # A changed count of rounds could rightly make a loop run for ever.
    small = [
        case
        for case in node_cases()
        if case.model.ByteSize() < 1000 and all(n.op_type != "Loop" for n in case.model.graph.node)
    ]
    outcomes = [runs(*mutated(case.model, case.data_sets[0][0], case.name)) for case in small]
    assert 0.1 < np.mean(outcomes) < 0.9
