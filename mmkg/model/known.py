"""The answers that a query is known to have."""

import torch
from torch import Tensor

from mmkg.model.sides import COLUMN, Side


class KnownAnswers:
    """Distinct triples, indexed by the two ids that remain when one side is asked for."""

    def __init__(self, triples: Tensor, side: Side) -> None:
        self._first, self._second = (column for column in range(3) if column != COLUMN[side])
        self._keys, order = self._key(triples).sort()
        self.answers = triples[order, COLUMN[side]]

    def spans(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Where each query's answers start and end in `answers`."""
        keys = self._key(queries)
        return torch.searchsorted(self._keys, keys), torch.searchsorted(self._keys, keys, right=True)

    def cells(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """The rows and columns of the known answers in a [query, candidate] matrix."""
        starts, ends = self.spans(queries)
        rows = torch.repeat_interleave(ends - starts)
        places = torch.arange(len(rows), device=rows.device) + (ends - (ends - starts).cumsum(0))[rows]
        return rows, self.answers[places]

    def _key(self, triples: Tensor) -> Tensor:
        return triples[:, self._first] << 32 | triples[:, self._second]
