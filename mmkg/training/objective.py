"""What a loss must provide to the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from torch import Tensor

from mmkg.training.mixing import Mixture
from mmkg.training.sampling import Dice
from mmkg.training.table import Rows


@dataclass
class Batch:
    entities: Rows
    relations: Rows


class Term(NamedTuple):
    rows: dict[str, Rows]
    """By table."""
    loss: Callable[..., Tensor]
    """Of their vectors, in that order and in the shapes of the rows."""


class SideLoss(Protocol):
    """A loss beside that of the triples, over rows of the same tables."""

    def sample(self, dice: Dice) -> Term | None: ...


class Objective[B: Batch](ABC):
    group_size: int
    grouped: bool
    """Whether the triples of a group must share their relation."""

    @abstractmethod
    def sample(self, ends: Tensor, relations: Tensor, mixture: Mixture, dice: Dice) -> B:
        """Add negatives and views to heads and tails [2, group, n] and their relations [group, n or 1]."""

    @abstractmethod
    def loss(self, batch: B, entities: list[Tensor], relations: list[Tensor]) -> Tensor:
        """The sum over the batch, given the vectors of its rows."""
