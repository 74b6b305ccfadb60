"""DFT and STFT."""

import numpy as np
import pytest
from models import check, node, normal


@pytest.mark.parametrize("length", [1, 4, 7, 12])
@pytest.mark.parametrize(
    ("parts", "inverse", "onesided"), [(1, 0, 0), (1, 0, 1), (2, 0, 0), (2, 1, 0), (2, 1, 1)]
)
def test_dft(parts, inverse, onesided, length):
    feeds = {"x": normal(2, 5, 3, parts), "n": np.int64(length), "axis": np.int64(-3)}
    check(node("DFT", "x n axis", inverse=inverse, onesided=onesided), feeds)


@pytest.mark.parametrize("opset", [17, 20])
def test_the_default_axis(opset):
    x = normal(2, 5, 3, 1)
    spectrum = np.fft.fft(x[..., 0], axis=1 if opset < 20 else 2)
    want = np.float32(np.stack([spectrum.real, spectrum.imag], -1))
    check(node("DFT", "x"), {"x": x}, want=[want], opset=opset)


@pytest.mark.parametrize("inputs", ["x step window", "x step - length"])
def test_stft(inputs):
    x, window = normal(2, 23, 1), normal(6) if "window" in inputs else np.ones(6, np.float32)
    spectra = np.fft.rfft(
        np.lib.stride_tricks.sliding_window_view(x[..., 0], 6, 1)[:, ::4] * window
    )
    want = np.float32(np.stack([spectra.real, spectra.imag], -1))
    weights = {"step": np.int64(4), "window": window, "length": np.int64(6)}
    check(node("STFT", inputs), {"x": x}, weights=weights, want=[want])
    check(node("STFT", inputs), {"x": x[..., 0]}, weights=weights, want=[want])
