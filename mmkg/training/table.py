"""Rows of vectors and their optimiser. Nothing else in training touches their storage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from mmkg.training.adagrad import Adagrad, Regulariser
from mmkg.training.sampling import Dice
from mmkg.training.team import ALONE, Team
from mmkg_encoders.memory import spacious

_NUMBERS_AT_ONCE = 1 << 22


class Route(NamedTuple):
    """How a step's distinct rows travel between the ranks."""

    places: Tensor
    """Of each use, among those rows."""
    sent: list[int]
    received: list[int]
    """How many this rank asks of each, and each of it."""
    wanted: Tensor
    """The places in this rank's storage that were asked for."""


@dataclass
class Rows:
    """The rows that a step needs, in tensors of any shape. The first holds those of the true triples."""

    parts: list[Tensor]
    bases: Tensor | None = None
    """For each row of `flat`, a second row that is added to it."""
    route: Route | None = None

    def __post_init__(self) -> None:
        self.flat = torch.cat([part.flatten() for part in self.parts])

    @property
    def parts_added(self) -> Sequence[Tensor]:
        return [self.flat] if self.bases is None else [self.flat, self.bases]

    @classmethod
    def unpenalised(cls, *parts: Tensor) -> Rows:
        """The first part is empty."""
        return cls([parts[0].new_empty(0), *parts])

    def shaped(self, vectors: Tensor) -> list[Tensor]:
        """The vectors of `flat` in the shapes of `parts`."""
        sizes = [part.numel() for part in self.parts]
        pieces = vectors.split(sizes) if len(sizes) > 1 else [vectors]  # a split's gradient is a copy
        return [piece.view(*part.shape, vectors.shape[1]) for piece, part in zip(pieces, self.parts, strict=True)]


class Table:
    """`count` learned rows, then `filled` rows that encoders write, then a row of zeros.

    Row i, with its optimiser's state, lives on rank i mod the team's size. Methods are called by all ranks together.
    """

    def __init__(
        self,
        count: int,
        width: int,
        regulariser: Regulariser,
        device: torch.device,
        team: Team = ALONE,
        filled: int = 0,
    ) -> None:
        self._count, self._team, self._rows, self.device = count, team, count + filled + 1, device
        self._weights = torch.zeros(self._held(self._rows), width, device=device)
        self._optimiser = Adagrad(self._weights, self._held(count), regulariser)

    @classmethod
    def of(cls, vectors: Tensor, regulariser: Regulariser, team: Team = ALONE) -> Table:
        table = cls(len(vectors), vectors.shape[1], regulariser, vectors.device, team)
        table._weights[: table._held(len(vectors))] = vectors[team.rank :: team.size]
        return table

    def copy(self, filled: int = 0, penalty: float = 1.0) -> Table:
        """A table that goes on from this one's learned rows, with that share of its N3 penalty."""
        rule, own = self._optimiser.rule, slice(self._held(self._count))
        shape = self._count, self._weights.shape[1]
        table = Table(*shape, replace(rule, n3=rule.n3 * penalty), self.device, self._team, filled)
        table._weights[own], table._optimiser.sums[own] = self._weights[own], self._optimiser.sums[own]
        return table

    @property
    def learned(self) -> Tensor:
        """Only to be read: in a team it is a copy."""
        return self._whole(self._weights, self._count)

    @property
    def inertia(self) -> Tensor:
        """For each learned row, the mean of its summed squared gradients. The higher, the less a step moves it."""
        return self._whole(self._optimiser.sums[: self._held(self._count)].mean(1), self._count)

    @property
    def state(self) -> list[Tensor]:
        """All that a step changes, in a form that does not depend on the team."""
        return [self._whole(part, self._rows) for part in (self._weights, self._optimiser.sums)]

    def load(self, state: Sequence[Tensor]) -> None:
        for part, saved in zip((self._weights, self._optimiser.sums), state, strict=True):
            part.copy_(saved[self._team.rank :: self._team.size])

    def randomise(self, dice: Dice, spread: float) -> None:
        """In parts, which spares memory, and gives every team the same rows."""
        for rows in torch.arange(self._count, device=self.device).split(self._rows_at_once):
            own = self.owns(rows)
            self.fill(rows[own], (dice.normal(len(rows), self._weights.shape[1]) * spread)[own])

    def scale(self, factors: Tensor) -> None:
        """One for each learned row."""
        self._weights[: self._held(self._count)].mul_(factors[self._team.rank :: self._team.size, None])

    def restore(self, rows: Tensor, vectors: Tensor, inertia: Tensor | None = None) -> None:
        """Narrower `vectors` are the first numbers of their rows."""
        own = self.owns(rows) if self._team.size > 1 else slice(None)
        cells = rows[own] // self._team.size, slice(vectors.shape[1])
        self._weights[cells] = vectors[own]
        if inertia is not None:
            self._optimiser.sums[cells] = inertia[own, None]

    def gather(self, rows: Rows) -> Tensor:
        source, places = self._weights, rows.parts_added
        if self._team.size > 1:
            route = rows.route = self._route(torch.cat(tuple(places)))
            source = self._team.exchange(source.index_select(0, route.wanted), route.received, route.sent)
            places = route.places.chunk(len(places)) if len(rows.flat) else places
        vectors = source.index_select(0, places[0])
        return vectors if rows.bases is None else vectors.add_(source.index_select(0, places[1]))

    def update(self, rows: Rows, gradients: Tensor, rate: float) -> None:
        """After `gather`, with the same rows."""
        uses = gradients.new_zeros(len(rows.flat))
        uses[: rows.parts[0].numel()] = 1
        if (route := rows.route) is None:
            self._optimiser.step(rows.flat, gradients, uses, rate)
            if rows.bases is not None:
                self._optimiser.step(rows.bases, gradients, torch.zeros_like(uses), rate)
            return
        totals, places = gradients.new_zeros(sum(route.sent), gradients.shape[1]), route.places.split(len(uses) or 1)
        for part in places:
            totals.index_add_(0, part, gradients)
        uses = uses.new_zeros(len(totals)).index_add_(0, places[0], uses)
        totals, uses = (self._team.exchange(part, route.sent, route.received) for part in (totals, uses))
        self._optimiser.step(route.wanted, totals, uses, rate)

    def owns(self, rows: Tensor) -> Tensor:
        return rows % self._team.size == self._team.rank

    def claim(self, rows: Tensor) -> Tensor:
        """This rank's own rows among those that any rank gives, once each."""
        if self._team.size > 1:
            rows = self._route(rows).wanted * self._team.size + self._team.rank
        return rows.unique()

    def fill(self, rows: Tensor, vectors: Tensor) -> None:
        """Of this rank's own rows, as is `collected`."""
        self._weights.index_copy_(0, rows // self._team.size, vectors)
        self._optimiser.sums.index_fill_(0, rows // self._team.size, 0)

    def collected(self, rows: Tensor) -> Tensor:
        """The gradient that each filled row has had since it was written."""
        return self._optimiser.sums.index_select(0, rows // self._team.size)

    @property
    def _rows_at_once(self) -> int:
        return max(1, _NUMBERS_AT_ONCE // self._weights.shape[1])

    def _held(self, rows: int) -> int:
        """How many of the first so many rows are this rank's."""
        return len(range(self._team.rank, rows, self._team.size))

    def _route(self, rows: Tensor) -> Route:
        team, ones = self._team, [1] * self._team.size
        keys, places = (rows % team.size << 40 | rows // team.size).unique(return_inverse=True)
        sent = (keys >> 40).bincount(minlength=team.size)
        sizes = sent.tolist(), team.exchange(sent, ones, ones).tolist()
        return Route(places, *sizes, team.exchange(keys & (1 << 40) - 1, *sizes))

    def _whole(self, own: Tensor, rows: int) -> Tensor:
        """The first rows of all ranks. They pass in parts into a file, so that no rank needs memory for them all."""
        if (size := self._team.size) == 1:
            return own[:rows]
        whole = spacious(rows, *own.shape[1:]) if own.is_cpu else own.new_zeros(rows, *own.shape[1:])
        for first in range(0, rows, step := size * self._rows_at_once):
            part = own.new_zeros(min(step, rows - first), *own.shape[1:])
            part[self._team.rank :: size] = own[first // size :][: self._held(len(part))]
            whole[first : first + step] = self._team.sum(part)
        return whole
