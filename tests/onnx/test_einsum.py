"""Einsum and Det."""

import numpy as np
import pytest
from models import check, load, model, node, normal

from doppio import Error


def einsum(equation, operands):
    feeds = {f"x{i}": x for i, x in enumerate(operands)}
    return node("Einsum", " ".join(feeds), equation=equation), feeds


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("...ij, ...jk", [(2, 1, 3, 4), (5, 4, 6)]),
        ("b...a,aB", [(2, 3, 5, 4), (4, 6)]),
        ("i...i->...i", [(3, 2, 3)]),
        ("ij,jk->ik", [(3, 1), (4, 2)]),
        (",i", [(), (3,)]),
        ("ij", [(2, 3)]),
    ],
)
def test_notation(equation, shapes, dtype):
    operands = [np.asarray(normal(*shape) * 2, dtype) for shape in shapes]
    check(*einsum(equation, operands), want=[np.einsum(equation, *operands)])


def test_random_equations():
    random = np.random.default_rng(0)
    for _ in range(200):
        sizes = dict(zip("abcde", random.choice([1, 2, 3, 7], 5), strict=True))
        terms = ["".join(random.choice(list(sizes), random.integers(5))) for _ in range(3)]
        terms = terms[: random.integers(1, 4)]
        letters = random.permutation(sorted(set("".join(terms))))
        equation = f"{','.join(terms)}->{''.join(letters[: random.integers(5)])}"
        operands = [np.abs(normal(*(sizes[letter] for letter in term))) for term in terms]
        check(*einsum(equation, operands), want=[np.einsum(equation, *operands)])


@pytest.mark.parametrize(
    "equation", ["i", "ijk", "i,j", "i.j", "ij->ii", "ii", "\xe9j", "ij->i->j"]
)
def test_bad_equations_are_errors(equation):
    op, feeds = einsum(equation, [normal(2, 3)])
    with pytest.raises(Error, match="Einsum"):
        load(model(op, feeds)).run(feeds)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_det(dtype):
    check(node("Det", "x"), {"x": normal(2, 3, 7, 7, dtype=dtype)})
