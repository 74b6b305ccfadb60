"""doppio.torch beside the entmax package, in float64."""

import inspect

import entmax
import pytest
import torch
from torch.testing import assert_close

import doppio
import doppio.torch as ours

NAMES = [name for name in dir(entmax) if callable(getattr(entmax, name)) and name[0] != "_"]


def logits(*shape):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator, dtype=torch.float64).requires_grad_()


def agree(call, *leaves, tolerance=1e-9):
    results = []
    for package in (ours, entmax):
        y = call(package, *leaves)
        seed = logits(1, *y.shape)[0].detach()
        results.append([y, *torch.autograd.grad(y, leaves, seed)])
    assert_close(*results, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", NAMES)
def test_names_and_arguments_are_the_packages(name):
    def arguments(package):
        parameters = inspect.signature(getattr(package, name)).parameters.values()
        return [(parameter.name, parameter.default) for parameter in parameters]

    module = getattr(entmax, name).__module__.removeprefix("entmax.")
    assert getattr(getattr(ours, module), name) is getattr(ours, name)
    assert arguments(ours)[: len(arguments(entmax))] == arguments(entmax)


@pytest.mark.parametrize(("shape", "dim"), [((33, 30), -1), ((5, 9, 11), 1), ((3, 3000), -1)])
@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("sparsemax", {}),
        ("entmax15", {}),
        ("sparsemax_bisect", {}),
        ("entmax_bisect", {"alpha": 1.3}),
        ("entmax_bisect", {"alpha": 2.3, "n_iter": 60}),
        ("normmax_bisect", {}),
        ("normmax_bisect", {"alpha": 1.7}),
        ("budget_bisect", {"budget": 2.7}),
    ],
)
def test_mappings_agree(name, args, shape, dim):
    agree(lambda package, x: getattr(package, name)(x, dim=dim, **args), logits(*shape))


@pytest.mark.parametrize("shape", [(), (4, 1, 1), (2, 4, 7, 1)])
def test_learned_alphas_agree(shape):
    alpha = (1.1 + logits(1, *shape)[0].detach().sigmoid()).requires_grad_()
    agree(lambda package, *leaves: package.entmax_bisect(*leaves), logits(2, 4, 7, 9), alpha)


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith("_loss")])
def test_losses_agree(name):
    labels = torch.arange(12) % 7
    agree(lambda package, x: getattr(package, name)(x, labels), logits(12, 7))


@pytest.mark.parametrize("reduction", ["elementwise_mean", "sum", "none"])
@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith("Loss")])
def test_loss_modules_agree(name, reduction):
    labels = torch.arange(12) % 7
    args = {"ignore_index": 2, "reduction": reduction}
    agree(lambda package, x: getattr(package, name)(**args)(x, labels), logits(12, 7))


@pytest.mark.parametrize("name", [n for n in NAMES if n[0].isupper() and not n.endswith("Loss")])
def test_modules_agree(name):
    args = {"dim": 0, "n_iter": 50} if "Bisect" in name else {"dim": 0}
    agree(lambda package, x: getattr(package, name)(**args)(x), logits(6, 5))


def test_what_the_package_lacks_matches_finite_differences():
    alpha = torch.tensor(1.0, dtype=torch.float64, requires_grad=True)
    labels = torch.tensor([0, -100, 3])
    loss = ours.EntmaxBisectLoss
    assert torch.autograd.gradcheck(lambda x, a: loss(a)(x, labels), (logits(3, 4), alpha))
    assert torch.autograd.gradcheck(ours.entmax_bisect, (logits(3, 4), alpha))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_other_types_and_strides(dtype):
    x = logits(9, 6).detach().to(dtype).T.requires_grad_()
    alpha = torch.tensor(1.25, requires_grad=True)
    y = ours.entmax_bisect(x, alpha)
    y[:, 0].sum().backward()
    assert_close(y, entmax.entmax_bisect(x.double(), 1.25).to(dtype))
    assert (x.grad.dtype, alpha.grad.shape) == (dtype, ())


def test_support_sizes():
    y, sizes = ours.sparsemax(torch.tensor([[0, 0.5, 1], [0, 0, 0]]), return_support_size=True)
    assert (y.shape, sizes.tolist()) == ((2, 3), [[2], [3]])


@pytest.mark.parametrize("name", ["sparsemax", "entmax15"])
def test_second_derivatives_agree(name):
    def gradient(package, x):
        y = getattr(package, name)(x)
        return torch.autograd.grad(y.sin().sum(), x, create_graph=True)[0]

    # All in the support, since the package's second derivative is NaN outside it.
    agree(lambda package, x: gradient(package, x / 20), logits(3, 4))


@pytest.mark.parametrize("length", [9, 700])
@pytest.mark.parametrize("name", [name for name in NAMES if name[0].islower()])
def test_padding_leaves_the_bits_alone(name, length):
    x = logits(6, 7).float()
    padded = torch.nn.functional.pad(x, (0, length - 7), value=-torch.inf)
    labels = [torch.arange(6)] if name.endswith("_loss") else []
    results = [getattr(ours, name)(rows, *labels)[..., :7] for rows in (x, padded)]
    assert torch.equal(*results)
    assert torch.equal(*[torch.autograd.grad(y.square().sum(), x)[0] for y in results])


def test_a_label_of_minus_100_is_an_error_if_another_is_ignored():
    with pytest.raises(doppio.Error, match="label of row 1 is -100"):
        ours.SparsemaxLoss(ignore_index=0)(logits(2, 3), torch.tensor([0, -100]))


def test_a_mean_of_float16_losses_does_not_overflow():
    x = torch.tensor([0.0, 8.0]).half().expand(20000, 2)
    assert ours.Entmax15Loss()(x, torch.zeros(20000).long()) == 8


def test_the_normmax_loss_checks_its_labels_and_takes_alphas():
    x, labels = logits(3, 4), torch.tensor([0, 1, 2])
    for bad in (labels[:1], labels.float()):
        with pytest.raises(doppio.Error, match="integer labels"):
            ours.normmax_bisect_loss(x, bad)
    alphas = torch.full((3, 1), 3.0)
    assert_close(
        ours.normmax_bisect_loss(x, labels, alphas), ours.normmax_bisect_loss(x, labels, 3)
    )
    assert_close(ours.normmax_bisect(x, 1 + 1e-9).sum(), x.new_tensor(3))


def test_a_negation_that_is_only_a_flag_counts():
    x = torch.tensor([2j]).conj().imag
    assert doppio.BitmaskTensor.from_dense(x).to_dense() == -2
