"""KR-EAR (Lin, Liu and Sun, 2016): an attribute's value is a class, which other attributes and relations speak of."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

from mmkg.model.clues import Clues
from mmkg.model.sides import Side
from mmkg.scoring.base import mapped
from mmkg.scoring.compare import L2
from mmkg_encoders.attributes import Bins, Row
from mmkg_encoders.base import Ragged

CODE = 48  # numbers in the space where an entity meets an attribute's values
_DOUBT = 2  # added to every count that a share is divided by


def value_scores(vectors: Tensor, maps: Tensor, targets: Tensor) -> Tensor:
    """−‖tanh(W_a e + b_a) − V_av‖ + b_v, from [..., n, width], [..., 1, map] and [..., value, CODE + 1]."""
    matrix, offset = maps.split([maps.shape[-1] - CODE, CODE], -1)
    codes = (mapped(vectors, matrix) + offset).tanh()
    return L2().cross(codes, targets[..., :CODE]) + targets[..., None, :, CODE]


@dataclass
class Values:
    """The classes, and what training knew of each entity. They are sorted, so an attribute's are neighbours."""

    pairs: list[tuple[str, str]]
    bins: Bins
    known: dict[str, list[int]]
    test: list[tuple[str, str, str]]
    """Entity, attribute and value, as training held them out."""

    @cached_property
    def spans(self) -> dict[str, range]:
        places = {name: [*own] for name, own in groupby(range(len(self.pairs)), lambda place: self.pairs[place][0])}
        return {name: range(own[0], own[-1] + 1) for name, own in places.items()}

    @cached_property
    def attribute_ids(self) -> Tensor:
        """Of each value."""
        return torch.repeat_interleave(torch.tensor([len(span) for span in self.spans.values()], dtype=torch.long))

    @property
    def met(self) -> set[str]:
        return self.known.keys() | {label for label, _, _ in self.test}

    def as_json(self) -> dict[str, Any]:
        return {"pairs": self.pairs, "bins": vars(self.bins), "known": self.known, "test": self.test}

    def are_sound(self) -> bool:
        return set(chain.from_iterable(self.known.values())) <= set(range(len(self.pairs)))

    def ids(self, row: Row) -> list[int]:
        found = (self._ids.get((attribute, self.bins.value(attribute, text))) for attribute, text in row)
        return sorted({one for one in found if one is not None})

    def has(self, label: str, attribute: str, text: str) -> bool:
        return any(value in self.known.get(label, ()) for value in self.ids([(attribute, text)]))

    def matrix(self, labels: Iterable[str]) -> sparse.csr_array:
        """[label, value]: 1 for those that it has."""
        rows = [self.known.get(label, []) for label in labels]
        flat, starts = np.fromiter(chain.from_iterable(rows), np.int32), np.cumsum([0, *map(len, rows)])
        return sparse.csr_array((np.ones(len(flat), np.float32), flat, starts), (len(rows), len(self.pairs)))

    @cached_property
    def _ids(self) -> Mapping[tuple[str, str | None], int]:
        return {pair: place for place, pair in enumerate(self.pairs)}


@dataclass
class AttributeClassifier:
    values: Values
    maps: Tensor
    targets: Tensor
    affinities: Tensor
    """[attribute, 1 + 2 × rank]: the log of the weight of the vector's score, A_a as asked, and A_a as given."""
    together: dict[str, Tensor]
    """`rows`, `columns` and `shares`: the sparse matrix of P(v | v̂) in training, by column."""

    def scores(self, attribute: str, vectors: Tensor) -> Tensor:
        """[entity, value], from the vectors alone."""
        span, number = self.values.spans[attribute], self._number(attribute)
        return value_scores(vectors, self.maps[number, None], self.targets[span.start : span.stop])

    def correlated(self, attribute: str, scores: Tensor, given: Ragged, shares: Tensor) -> Tensor:
        """With AC: plus Σ P(v | v̂) (A_a·A_â) over the `given` values v̂. `shares` comes from `shares_of`."""
        own, rank = self.affinities[self._number(attribute)], self.affinities.shape[1] // 2
        owners = self.values.attribute_ids.to(scores.device)[given.values]
        weights = (self.affinities[:, 1 + rank :] @ own[1 : 1 + rank])[owners]
        hints = embedding_bag(given.values, shares, given.starts, mode="sum", per_sample_weights=weights)
        return scores * own[0].exp() + hints

    def shares_of(self, attribute: str) -> Tensor:
        """[v̂, v]: P(v | v̂) for the attribute's values."""
        span, columns = self.values.spans[attribute], self.together["columns"]
        cells = slice(*torch.searchsorted(columns, columns.new_tensor([span.start, span.stop])).tolist())
        places = self.together["rows"][cells].long(), columns[cells].long() - span.start
        return self.maps.new_zeros(len(self.values.pairs), len(span)).index_put_(places, self.together["shares"][cells])

    def given(self, labels: Sequence[str]) -> Ragged:
        return Ragged.of_lists([self.values.known.get(label, []) for label in labels], torch.long).to(self.maps.device)

    def _number(self, attribute: str) -> int:
        return int(self.values.attribute_ids[self.values.spans[attribute].start])


def co_occurrence(values: Values, device: torch.device) -> dict[str, Tensor]:
    has = values.matrix(values.known)
    both = (has.T @ has).tocsc().tocoo()
    shares = both.data / (has.sum(0)[both.row] + _DOUBT) * (both.row != both.col)
    parts = {"rows": both.row, "columns": both.col, "shares": shares.astype(np.float32)}
    return {name: torch.tensor(part, device=device) for name, part in parts.items()}


class RelationFit:
    """CRA: how well the head's attributes, and the tail's, suit each relation. Its groups are the relations.

    An end's features are the mean and the highest of P(r | v), over its values v, among the ends of training triples.
    """

    def __init__(self, has: sparse.csr_array, train: Tensor, relations: int) -> None:
        rows = train.cpu().numpy()
        self._has, self._shares = has, []
        for end in (0, 2):
            counts = sparse.csr_array((np.ones(len(rows)), (rows[:, end], rows[:, 1])), (has.shape[0], relations))
            counts = (has.T @ counts.astype(bool)).toarray()
            self._shares.append(torch.tensor(counts / (has.sum(0)[:, None] + _DOUBT)).float().to(train.device))

    def __call__(self, triples: Tensor, side: Side | None) -> Clues:
        features = []
        for end, shares in zip((0, 2), self._shares, strict=True):
            own = self._has[triples[:, end].cpu().numpy()]
            bag = [torch.tensor(part, dtype=torch.long, device=shares.device) for part in (own.indices, own.indptr)]
            for mode in ("mean", "max"):
                features.append(embedding_bag(bag[0], shares, bag[1][:-1], mode=mode).sqrt())
        stacked = torch.stack(features, -1)
        rows, columns = (stacked.amax(-1) > 0).nonzero(as_tuple=True)
        return Clues(rows, columns, columns, stacked[rows, columns])
