import pytest
import torch
from clamp_add import clamp_add


@pytest.mark.parametrize("count", [0, 1, 100_000])
def test_it_agrees_with_torch(count):
    a, b = torch.randn(2, count, device="cuda")
    assert torch.equal(clamp_add(a, b, 0.5), (a + b).clamp(max=0.5))


def test_it_takes_the_result_of_a_matrix_product():
    ones = torch.ones(64, 64, device="cuda")
    assert clamp_add(ones @ ones, ones, 100.0).unique().tolist() == [65.0]
