"""The ways to compare queries with candidates. A higher score is a better match."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mmkg.scoring.products import inner_products, products_with


class Compare(ABC):
    cost = 1
    """Roughly, in dot products. Blocks of queries and default numbers of negatives shrink by it."""

    @abstractmethod
    def pairs(self, queries: Tensor, candidates: Tensor) -> Tensor:
        """Each query against its own candidate: [..., width] twice to [...]."""

    @abstractmethod
    def cross(self, queries: Tensor, candidates: Tensor, precision: torch.dtype = torch.float32) -> Tensor:
        """Each query against every candidate: [..., n, width] and [..., m, width] to [..., n, m].

        `precision` is the least that the caller accepts.
        """

    def against(self, candidates: Tensor, *, order_only: bool = False) -> Callable[[Tensor], Tensor]:
        """`cross` for many blocks of queries. With `order_only` any scores will do that sort the same way, and
        they need no gradient."""
        return lambda queries: self.cross(queries, candidates)

    def swapped(self) -> Compare:
        """With the candidates first and the queries second. Most comparisons are symmetric."""
        return self


class Dot(Compare):
    def pairs(self, queries: Tensor, candidates: Tensor) -> Tensor:
        return (queries * candidates).sum(-1)

    def cross(self, queries: Tensor, candidates: Tensor, precision: torch.dtype = torch.float32) -> Tensor:
        return inner_products(queries.to(precision), candidates.to(precision))

    def against(self, candidates: Tensor, *, order_only: bool = False) -> Callable[[Tensor], Tensor]:
        return products_with(candidates) if order_only else super().against(candidates)


class L1(Compare):
    def pairs(self, queries: Tensor, candidates: Tensor) -> Tensor:
        return -(queries - candidates).abs().sum(-1)

    def cross(self, queries: Tensor, candidates: Tensor, precision: torch.dtype = torch.float32) -> Tensor:
        from mmkg.scoring.manhattan import manhattan_distances  # numba is slow to import

        distances = manhattan_distances(queries, candidates)
        return distances.neg_() if distances.is_cpu else -distances  # torch's own backward pass reads them


class L2(Compare):
    """‖q − c‖² = ‖q‖² − 2 q·c + ‖c‖² is one matrix product of vectors that carry their squared norms."""

    def pairs(self, queries: Tensor, candidates: Tensor) -> Tensor:
        return -torch.linalg.vector_norm(queries - candidates, dim=-1)

    def cross(self, queries: Tensor, candidates: Tensor, precision: torch.dtype = torch.float32) -> Tensor:
        # The terms nearly cancel for close vectors, so bfloat16 will not do.
        return _NegativeRoot.apply(inner_products(self._lift_queries(queries), self._lift_candidates(candidates)))

    def against(self, candidates: Tensor, *, order_only: bool = False) -> Callable[[Tensor], Tensor]:
        if not order_only:
            return super().against(candidates)
        multiply = products_with(-self._lift_candidates(candidates))
        return lambda queries: multiply(self._lift_queries(queries))

    @staticmethod
    def _lift_queries(queries: Tensor) -> Tensor:
        squares = queries.square().sum(-1, keepdim=True)
        return torch.cat([queries, squares, torch.ones_like(squares)], -1)

    @staticmethod
    def _lift_candidates(candidates: Tensor) -> Tensor:
        squares = candidates.square().sum(-1, keepdim=True)
        return torch.cat([-2 * candidates, torch.ones_like(squares), squares], -1)


class Components(Compare):
    """A query is several parts, each a vector for `base` to compare and then some further numbers.

    `reduce` makes [..., m] of the scores [..., part, m] and those numbers [..., part, extra].
    """

    def __init__(self, base: Compare, count: int, reduce: Callable[[Tensor, Tensor], Tensor]) -> None:
        self._base, self._count, self._reduce, self.cost = base, count, reduce, count

    def pairs(self, queries: Tensor, candidates: Tensor) -> Tensor:
        vectors, extras = self._split(queries, candidates)
        return self._reduce(self._base.pairs(vectors, candidates[..., None, :])[..., None], extras)[..., 0]

    def cross(self, queries: Tensor, candidates: Tensor, precision: torch.dtype = torch.float32) -> Tensor:
        vectors, extras = self._split(queries, candidates)
        scores = self._base.cross(vectors.flatten(-3, -2), candidates)
        return self._reduce(scores.unflatten(-2, (-1, self._count)), extras)

    def swapped(self) -> Compare:
        return _Swapped(self)

    def _split(self, queries: Tensor, candidates: Tensor) -> tuple[Tensor, ...]:
        parts, width = queries.unflatten(-1, (self._count, -1)), candidates.shape[-1]
        return parts.split([width, parts.shape[-1] - width], -1)


class _Swapped(Compare):
    def __init__(self, base: Compare) -> None:
        self._base, self.cost = base, base.cost

    def pairs(self, queries: Tensor, candidates: Tensor) -> Tensor:
        return self._base.pairs(candidates, queries)

    def cross(self, queries: Tensor, candidates: Tensor, precision: torch.dtype = torch.float32) -> Tensor:
        return self._base.cross(candidates, queries, precision).mT.contiguous()


class _NegativeRoot(torch.autograd.Function):
    """−√x in half the passes of plain autograd, with a floor that keeps the gradient finite."""

    @staticmethod
    def forward(ctx: Any, squares: Tensor) -> Tensor:
        scores = squares.clamp_min(1e-8).sqrt_().neg_()
        ctx.save_for_backward(scores)
        return scores

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient.div(*ctx.saved_tensors).mul_(0.5)
