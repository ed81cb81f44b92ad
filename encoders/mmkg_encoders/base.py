"""What every encoder is: a torch module that turns what is known of an entity into a vector."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Self

import torch
from torch import Tensor, nn


@dataclass
class Ragged:
    """For each item any number of values (words, pictures), stored end to end."""

    values: Tensor
    lengths: Tensor

    @classmethod
    def of_lists(cls, lists: Iterable[Sequence[float]], dtype: torch.dtype) -> Self:
        lists = list(lists)
        values = torch.tensor(list(chain.from_iterable(lists)), dtype=dtype)
        return cls(values, torch.tensor([len(one) for one in lists], dtype=torch.long))

    @classmethod
    def of_rows(cls, rows: Tensor) -> Self:
        return cls(rows, torch.ones(len(rows), dtype=torch.long))

    @cached_property
    def starts(self) -> Tensor:
        return self.lengths.cumsum(0) - self.lengths

    @property
    def owners(self) -> Tensor:
        """For each value, the position of its item."""
        return torch.repeat_interleave(self.lengths, output_size=len(self.values))

    def take(self, items: Tensor) -> Ragged:
        lengths = self.lengths[items]
        shifts = (self.starts[items] - (lengths.cumsum(0) - lengths)).repeat_interleave(lengths)
        return Ragged(self.values.index_select(0, shifts + torch.arange(len(shifts), device=shifts.device)), lengths)

    def to(self, device: torch.device) -> Ragged:
        return Ragged(self.values.to(device), self.lengths.to(device))


Inputs = Sequence[Ragged]
"""The fields that an encoder reads. An item is usable if it has a value in the first."""


class Encoder(nn.Module, ABC):
    """`settings` are the constructor's arguments, as JSON: with the weights, they are all that a saved model keeps."""

    learning_rate = 0.01
    """Adam's highest rate."""
    items_per_update = 6144
    """How many items it can afford to encode between two updates."""
    for_new_entities = False
    """Set where it is trained for those above all, so that remembering the training entities is of no use."""

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = settings

    @classmethod
    def create(cls, items: Sequence[Any], width: int) -> Self:
        """How training makes a user's own encoder, from the items of the training entities."""
        return cls(width=width)

    @abstractmethod
    def read(self, items: Sequence[Any], device: torch.device) -> Inputs:
        """All the work that training does not change, done once for each item."""

    def calibrate(self, inputs: Inputs) -> None:
        """Take whatever statistics are needed from the training entities."""

    @abstractmethod
    def forward(self, inputs: Inputs, structure: Tensor) -> Tensor:
        """Usable items to [item, width]. `structure` has their structural vectors, or zeros where there is none."""
