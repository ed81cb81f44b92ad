"""The answers that a query is known to have."""

import torch
from torch import Tensor

from mmkg.model.sides import COLUMN, Side


class KnownAnswers:
    """Distinct triples, indexed by the two ids that remain when one side is asked for."""

    def __init__(self, triples: Tensor, side: Side) -> None:
        self._side = side
        self._keys, order = _keys(triples, side).sort()
        self.answers = triples[order, COLUMN[side]]

    def spans(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Where each query's answers start and end in `answers`."""
        keys = _keys(queries, self._side)
        return torch.searchsorted(self._keys, keys), torch.searchsorted(self._keys, keys, right=True)

    def cells(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """The rows and columns of the known answers in a [query, candidate] matrix."""
        starts, ends = self.spans(queries)
        rows = torch.repeat_interleave(ends - starts)
        places = torch.arange(len(rows), device=rows.device) + (ends - (ends - starts).cumsum(0))[rows]
        return rows, self.answers[places]


def bearing_on(queries: Tensor, known: Tensor) -> Tensor:
    """The known triples that answer any side of any of the queries. On a large graph that spares sorting them all."""
    wanted, kept = {side: _keys(queries, side).unique() for side in COLUMN}, [known[:0]]
    for part in known.split(1 << 20) if len(queries) else ():
        is_wanted = torch.zeros(len(part), dtype=torch.bool, device=part.device)
        for side, keys in wanted.items():
            is_wanted |= keys[torch.searchsorted(keys[:-1], own := _keys(part, side))] == own
        kept.append(part[is_wanted])
    return torch.cat(kept)


def _keys(triples: Tensor, side: Side) -> Tensor:
    first, second = (column for column in range(3) if column != COLUMN[side])
    return triples[:, first] << 32 | triples[:, second]
