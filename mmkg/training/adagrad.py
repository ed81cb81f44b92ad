"""One sparse Adagrad step with the N3 penalty: a fused kernel for the CPU, and its twin in torch for other devices."""

import math
from dataclasses import dataclass

import numba
import numpy as np
import torch
from torch import Tensor

_EPSILON = 1e-10


@dataclass(frozen=True)
class Regulariser:
    n3: float = 0.0
    """Weight of Σ|x|³ for each use of a row in a true triple (Lacroix et al., 2018)."""
    is_complex: bool = False
    max_norm: float = 0.0
    """After a step the `limited` vectors are cut back to this length; 0 for no limit."""
    limited: tuple[int, int] = (0, 0)
    """How many vectors a row starts with, and their width."""


class Adagrad:
    """The first `learned` rows are stepped. For the others `sums` only collects the gradient."""

    def __init__(self, weights: Tensor, learned: int, rule: Regulariser) -> None:
        self._weights, self._learned, self.rule = weights, learned, rule
        self.sums = torch.zeros_like(weights)
        """For a learned row, the sum of its squared gradients."""
        self._last_use = torch.full((len(weights),), -1, device=weights.device)

    def step(self, rows: Tensor, gradients: Tensor, penalised: Tensor, rate: float) -> None:
        """`rows` may repeat. `penalised` has, for each, its number of uses in true triples."""
        if not gradients.is_cpu:
            return self.step_in_torch(rows, gradients, penalised, rate)
        state = self._weights.numpy(), self.sums.numpy(), self._last_use.numpy()
        sizes = np.float32(rate), np.float32(self.rule.n3), np.float32(self.rule.max_norm)
        uses = rows.numpy(), gradients.contiguous().numpy()
        _step(*state, *uses, self._learned, penalised.numpy(), self.rule.is_complex, *sizes, *self.rule.limited)

    def step_in_torch(self, rows: Tensor, gradients: Tensor, penalised: Tensor, rate: float) -> None:
        """Every use of a row computes the same new row, so no shape depends on the data and nothing waits."""
        rule, weights, is_learned = self.rule, self._weights[rows], rows[:, None] < self._learned
        numbers = weights.unflatten(1, (-1, 2 if rule.is_complex else 1))
        penalty = (numbers * numbers.square().sum(2, keepdim=True).sqrt()).flatten(1)
        slots = self._last_use.index_copy_(0, rows, torch.arange(len(rows), device=rows.device))[rows]
        gradients = gradients.addcmul(penalty, penalised[:, None], value=3 * rule.n3)
        totals = torch.zeros_like(weights).index_add_(0, slots, gradients)[slots]
        sums = self.sums[rows] + totals.square().where(is_learned, totals)
        stepped = weights.addcdiv(totals, (sums + _EPSILON).sqrt(), value=-rate)
        if rule.max_norm:
            vectors = stepped[:, : math.prod(rule.limited)].unflatten(1, rule.limited)
            vectors.mul_((rule.max_norm / vectors.norm(dim=2, keepdim=True)).clamp_max(1))
        self.sums.index_copy_(0, rows, sums)
        self._weights.index_copy_(0, rows, stepped.where(is_learned, weights))


@numba.njit(parallel=True, fastmath=True, cache=True, error_model="numpy")
def _step(
    weights: np.ndarray,
    sums: np.ndarray,
    last_use: np.ndarray,
    rows: np.ndarray,
    gradients: np.ndarray,
    learned: int,
    penalised: np.ndarray,
    is_complex: bool,
    rate: np.float32,
    n3: np.float32,
    max_norm: np.float32,
    limited: int,
    span: int,
) -> None:
    # Chain the uses of each row, so that one thread sums them in a fixed order and no sort is needed.
    earlier_use = np.empty_like(rows)
    for place in range(len(rows)):
        earlier_use[place] = last_use[rows[place]]
        last_use[rows[place]] = place
    width, lanes = weights.shape[1], 64
    for lane in numba.prange(lanes):
        total = np.empty(width, np.float32)
        for first in range(lane, len(rows), lanes):
            row = rows[first]
            if last_use[row] != first:
                continue
            total[:] = 0
            use, penalty = np.int64(first), np.float32(0)
            while use >= 0:
                _add(total, gradients[use])
                penalty += np.float32(3) * n3 * penalised[use]
                use = earlier_use[use]
            vector = weights[row]
            if penalty:
                _add_n3(total, vector, penalty, is_complex)
            if row >= learned:
                _add(sums[row], total)
                continue
            _adagrad(vector, sums[row], total, rate)
            for part in range(limited if max_norm else 0):
                _limit_norm(vector[part * span : (part + 1) * span], max_norm)
    for place in range(len(rows)):
        last_use[rows[place]] = -1


@numba.njit(fastmath=True, error_model="numpy")
def _add(target: np.ndarray, source: np.ndarray) -> None:
    for k in range(len(target)):
        target[k] += source[k]


@numba.njit(fastmath=True, error_model="numpy")
def _adagrad(vector: np.ndarray, squares: np.ndarray, gradient: np.ndarray, rate: np.float32) -> None:
    for k in range(len(vector)):
        squares[k] += gradient[k] * gradient[k]
        vector[k] -= rate * gradient[k] / np.sqrt(squares[k] + np.float32(_EPSILON))


@numba.njit(fastmath=True, error_model="numpy")
def _add_n3(target: np.ndarray, vector: np.ndarray, scale: np.float32, is_complex: bool) -> None:
    if is_complex:
        for k in range(len(vector) // 2):
            real, imaginary = vector[2 * k], vector[2 * k + 1]
            factor = scale * np.sqrt(real * real + imaginary * imaginary)
            target[2 * k] += factor * real
            target[2 * k + 1] += factor * imaginary
    else:
        for k in range(len(vector)):
            target[k] += scale * abs(vector[k]) * vector[k]


@numba.njit(fastmath=True, error_model="numpy")
def _limit_norm(vector: np.ndarray, limit: np.float32) -> None:
    norm = np.sqrt((vector * vector).sum())
    if norm > limit:
        vector *= limit / norm
