"""Rows of vectors and their optimiser. Nothing else in training touches their storage."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from mmkg.training.adagrad import Adagrad, Regulariser


@dataclass
class Rows:
    """The rows that a step needs, in tensors of any shape. The first holds those of the true triples."""

    parts: list[Tensor]
    bases: Tensor | None = None
    """For each row of `flat`, a second row that is added to it."""

    def __post_init__(self) -> None:
        self.flat = torch.cat([part.flatten() for part in self.parts])

    @classmethod
    def unpenalised(cls, *parts: Tensor) -> "Rows":
        """The first part is empty."""
        return cls([parts[0].new_empty(0), *parts])

    def shaped(self, vectors: Tensor) -> list[Tensor]:
        """The vectors of `flat` in the shapes of `parts`."""
        pieces = vectors.split([part.numel() for part in self.parts])
        return [piece.view(*part.shape, vectors.shape[1]) for piece, part in zip(pieces, self.parts, strict=True)]


class Table:
    """Learned rows, then `filled` rows that encoders write, then a row of zeros."""

    def __init__(self, initial: Tensor, regulariser: Regulariser, filled: int = 0) -> None:
        self._weights = torch.cat([initial, initial.new_zeros(filled + 1, initial.shape[1])])
        self._optimiser = Adagrad(self._weights, len(initial), regulariser)
        self.learned = self._weights[: len(initial)]

    def copy(self, filled: int = 0, penalty: float = 1.0) -> "Table":
        """A table that goes on from this one's learned rows, with that share of its N3 penalty."""
        rule = self._optimiser.rule
        table, count = Table(self.learned, replace(rule, n3=rule.n3 * penalty), filled), len(self.learned)
        table._optimiser.sums[:count] = self._optimiser.sums[:count]
        return table

    @property
    def inertia(self) -> Tensor:
        """For each learned row, the mean of its summed squared gradients. The higher, the less a step moves it."""
        return self._optimiser.sums[: len(self.learned)].mean(1)

    @property
    def state(self) -> list[Tensor]:
        """All that a step changes."""
        return [self._weights, self._optimiser.sums]

    def restore(self, rows: Tensor | slice, vectors: Tensor, inertia: Tensor) -> None:
        """Narrower `vectors` are the first numbers of their rows."""
        cells = rows, slice(vectors.shape[1])
        self._weights[cells], self._optimiser.sums[cells] = vectors, inertia[:, None]

    def gather(self, rows: Rows) -> Tensor:
        vectors = self._weights.index_select(0, rows.flat)
        return vectors if rows.bases is None else vectors.add_(self._weights.index_select(0, rows.bases))

    def update(self, rows: Rows, gradients: Tensor, rate: float) -> None:
        self._optimiser.step(rows.flat, gradients, rows.parts[0].numel(), rate)
        if rows.bases is not None:
            self._optimiser.step(rows.bases, gradients, 0, rate)

    def fill(self, rows: Tensor, vectors: Tensor) -> None:
        self._weights.index_copy_(0, rows, vectors)
        self._optimiser.sums.index_fill_(0, rows, 0)

    def collected(self, rows: Tensor) -> Tensor:
        """The gradient that each filled row has had since it was written."""
        return self._optimiser.sums.index_select(0, rows)
