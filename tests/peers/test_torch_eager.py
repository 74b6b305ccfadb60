"""Eager calls on PyTorch's tensors."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import doppio
from doppio import functional

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
OTHERS = [torch.int8, torch.uint8, torch.int16, torch.uint16, torch.int32, torch.int64, torch.bool]


class Subclass(torch.Tensor):
    pass


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3), (3, 1, 2000)])
@pytest.mark.parametrize("dtype", FLOATS + OTHERS)
def test_a_result_has_the_type_and_the_shape_and_memory_of_its_own(dtype, shape):
    x = torch.randint(1, 100, shape).to(dtype)
    first, second = functional.Copy(x), functional.Copy(torch.zeros_like(x))
    assert_close(first, x, rtol=0, atol=0)
    assert_close(second, torch.zeros_like(x), rtol=0, atol=0)
    assert first.is_contiguous()


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1:],
        lambda x: x.T,
        lambda x: x[:, 1],
        lambda x: x[0].expand(2, 4),
        lambda x: x._neg_view(),
        lambda x: torch.complex(x, x)[0, 1].conj().imag,
        lambda x: x.as_subclass(Subclass),
        lambda x: nn.Parameter(x).T,
    ],
)
def test_views(view):
    x = view(torch.arange(12.0).view(3, 4))
    with torch.no_grad():
        assert functional.Copy(x).tolist() == x.tolist()


def test_the_first_input_decides_what_the_results_are():
    tensor, array = torch.ones(4), np.ones(4, np.float32)
    assert type(functional.Add(tensor, array)) is torch.Tensor
    assert type(functional.Add(array, tensor)) is np.ndarray
    assert [type(y) for y in functional.Split(tensor, axis=0, num_outputs=2)] == [torch.Tensor] * 2
    y, pullback = functional.vjp("Mul", tensor, array)
    assert [type(value) for value in (y, *pullback(array))] == [torch.Tensor] * 3


def test_a_call_that_has_run_before_still_refuses_to_drop_a_gradient():
    x = torch.ones(3)
    functional.Add(x, x)
    with pytest.raises(doppio.Error, match="requires a gradient"):
        functional.Add(x, x.clone().requires_grad_())


def test_a_slice_of_a_transformed_tensor_is_refused():
    with pytest.raises(doppio.Error, match="PyTorch cannot see into"):
        torch.func.functionalize(lambda x: functional.Relu(x[1:]))(torch.ones(3))


def test_zeros_without_memory_are_zeros():
    x = torch.ones(3, 5, requires_grad=True)
    (zeros,) = torch.autograd.grad(x.sgn().sum(), x)
    for view in (zeros, zeros[1:], zeros.T):
        assert functional.Exp(view).equal(torch.ones(view.shape))


def test_a_pytorch_without_dlpacks_c_interface():
    script = """
import pytest, torch
torch.Tensor.__dlpack_c_exchange_api__ = None
import doppio.torch
from doppio import functional

for size in (2, 2048):
    x = torch.ones(size, requires_grad=True)
    assert functional.Negative(x.detach()).equal(-x)
    assert doppio.torch.sparsemax(x).equal(x / size)
    with pytest.raises(doppio.Error, match="requires a gradient"):
        functional.Negative(x)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)
