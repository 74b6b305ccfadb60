"""Makes a static int8 image model, in QDQ form: python -m race.quantize FLOAT_MODEL FOLDER"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
from onnxruntime import quantization

from race.workloads import Arrays


class RandomImages(quantization.CalibrationDataReader):  # type: ignore[misc]
    """Like those that the race feeds. The ranges that they give are only good for timing."""

    def __init__(self) -> None:
        images = np.random.default_rng(0).uniform(-1, 1, (4, 1, 3, 224, 224))
        self._images = list(images.astype(np.float32))

    def get_next(self) -> Arrays | None:
        return {"image": self._images.pop()} if self._images else None


if __name__ == "__main__":
    quantization.quantize_static(
        sys.argv[1],
        Path(sys.argv[2], "model.onnx"),
        RandomImages(),
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        # Weights of 7 bits, without which the peers' sums saturate on a processor with no VNNI.
        reduce_range=True,
    )
