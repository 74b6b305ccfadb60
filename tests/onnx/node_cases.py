"""The operator tests that come with the onnx package.

As a script it writes their models into a folder, for the fuzzer to start from.
"""

import sys
import warnings
from functools import cache
from pathlib import Path

import numpy as np
from onnx.backend.test.case import node


def _is_plain(value):
    is_array = isinstance(value, (np.ndarray, np.generic))
    return is_array and value.dtype.kind in "biuf" and value.dtype.isbuiltin == 1


@cache
def node_cases():
    """Those that take and give arrays of NumPy's own numbers, and draw none at random."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = node.collect_testcases()
    return [
        case
        for case in cases
        if all(_is_plain(v) for arrays in case.data_sets[0] for v in arrays)
        and not any(word in case.name for word in ("bernoulli", "random", "training_dropout"))
    ]


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for case in node_cases():
        Path(sys.argv[1], case.name).write_bytes(case.model.SerializeToString())
