import pytest
import torch
from torch.testing import assert_close

from mmkg.training.adagrad import Adagrad, Regulariser
from mmkg.training.table import Rows, Table

pytestmark = pytest.mark.usefixtures("seeded")
ROWS, LEARNED, WIDTH, PENALISED, RATE = 100, 80, 10, 60, 0.3


def dense_gradient(weights, rows, gradients, rule):
    leaf = weights.clone().requires_grad_()
    used = leaf[rows[:PENALISED]]
    sizes = torch.complex(used[:, ::2], used[:, 1::2]).abs() if rule.is_complex else used.abs()
    return torch.autograd.grad((leaf[rows] * gradients).sum() + rule.n3 * sizes.pow(3).sum(), leaf)[0]


@pytest.mark.parametrize("route", ["step", "step_in_torch"])
@pytest.mark.parametrize(
    "rule",
    [
        Regulariser(),
        Regulariser(n3=0.2),
        Regulariser(n3=0.2, is_complex=True),
        Regulariser(n3=0.1, max_norm=2.0, limited=(2, 4)),
    ],
    ids=["plain", "n3", "complex n3", "max norm"],
)
def test_sparse_steps_equal_dense_adagrad(device, route, rule):
    start = torch.randn(ROWS, WIDTH)
    weights, dense = start.to(device, copy=True), start.double()
    optimiser, oracle = Adagrad(weights=weights, learned=LEARNED, rule=rule), torch.optim.Adagrad([dense], lr=RATE)
    collected = torch.zeros_like(dense[LEARNED:])
    for _ in range(3):
        rows, gradients = torch.randint(ROWS, (150,)), torch.randn(150, WIDTH)  # some repeat, and some are missed
        getattr(optimiser, route)(
            rows.to(device), gradients.to(device), (torch.arange(150, device=device) < PENALISED).float(), RATE
        )
        dense.grad = dense_gradient(dense, rows, gradients, rule)
        collected += dense.grad[LEARNED:]
        dense.grad[LEARNED:] = 0
        oracle.step()
        if rule.max_norm:
            touched = rows[rows < LEARNED].unique()
            for part in (slice(0, 4), slice(4, 8)):
                dense[touched, part] *= (rule.max_norm / dense[touched, part].norm(dim=1, keepdim=True)).clamp_max(1)
        assert_close(weights.cpu(), dense.float(), atol=1e-3, rtol=1e-4)
        assert_close(optimiser.sums[LEARNED:].cpu(), collected.float(), atol=1e-4, rtol=1e-4)


def test_a_residual_row_is_a_sum_whose_gradient_reaches_both_parts(device):
    start, encoded, gradients = torch.randn(3, 2, 4, device=device)
    table, filled = Table.of(start, Regulariser()).copy(filled=2), torch.tensor([2, 3], device=device)
    table.fill(filled, encoded)
    rows = Rows(parts=[filled - 2], bases=filled)
    assert_close(table.gather(rows), start + encoded)
    table.update(rows, gradients, rate=0.1)
    assert_close(table.learned, start - 0.1 * gradients.sign(), atol=1e-4, rtol=0)
    assert_close(table.collected(filled), gradients)
    table.fill(filled, encoded)
    assert not table.collected(filled).any()
