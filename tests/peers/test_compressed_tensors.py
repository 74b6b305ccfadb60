"""Sparse-bitmask files, to and from compressed-tensors."""

import pytest
import safetensors.torch
import torch
from compressed_tensors import BitmaskCompressor

import doppio

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
SHAPES = [(37, 101), (3, 4, 9)]


def pruned(shape, dtype):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).relu().to(dtype)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_we_read_theirs(tmp_path, shape, dtype):
    w = pruned(shape, dtype)
    state = BitmaskCompressor().compress({"layer.weight": w})
    safetensors.torch.save_file(state, tmp_path / "model.safetensors")
    loaded = doppio.load_safetensors(tmp_path / "model.safetensors")["layer.weight"]
    assert loaded.to_dense().astype("f4").tolist() == w.tolist()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_they_read_ours(tmp_path, shape, dtype):
    w, b = pruned(shape, dtype), pruned(shape[:1], dtype)
    sparse = doppio.BitmaskTensor.from_dense(w)
    assert torch.equal(sparse.to_dense(), w)
    doppio.save_safetensors(tmp_path / "model.safetensors", {"layer.weight": sparse, "b": b})
    loaded = dict(BitmaskCompressor().decompress(str(tmp_path)))
    assert torch.equal(loaded["layer.weight"], w)
    assert torch.equal(safetensors.torch.load_file(tmp_path / "model.safetensors")["b"], b)


def test_parameters_and_transposes_compress():
    w = torch.nn.Parameter(pruned((5, 9), torch.bfloat16))
    assert torch.equal(doppio.BitmaskTensor.from_dense(w.T).to_dense(), w.T)
