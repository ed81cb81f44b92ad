"""What is added to the vectors' score: evidence from paths or attributes, under weights that valid chose."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from mmkg.model.sides import Side


class Clues(NamedTuple):
    """Features for some cells of a [query, candidate] matrix. A cell may have several rows."""

    rows: Tensor
    columns: Tensor
    groups: Tensor
    """Which weights apply."""
    features: Tensor

    def weighed(self, weights: Tensor) -> Tensor:
        return torch.linalg.vecdot(self.features, weights.index_select(0, self.groups))


Source = Callable[[Tensor, Side | None], Clues]
"""The clues for one side of some triples or, with no side, for the triples as they are, in column 0."""


@dataclass
class Bonus:
    source: Source
    entity: Tensor | None
    relation: Tensor | None
    """[group, feature] for each kind of query, where valid gained from it."""

    def add(self, scores: Tensor, queries: Tensor, side: Side | None) -> None:
        if (weights := self.relation if side == "relation" else self.entity) is not None:
            clues = self.source(queries, side)
            scores.index_put_((clues.rows, clues.columns), clues.weighed(weights), accumulate=True)
