"""An entity's types as a vector."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from .base import Encoder, Inputs, Ragged
from .words import Vocabulary

VOCABULARY = 10_000


class TypeEncoder(Encoder):
    """The sum of a vector for each type, plus one hidden layer for what types mean together.

    An item lists its types with their ancestors, so a rare type borrows from its parent.
    """

    def __init__(self, width: int, hidden: int, vocabulary: dict[str, Any]) -> None:
        super().__init__(width=width, hidden=hidden, vocabulary=vocabulary)
        self.vocabulary, self.widths = Vocabulary(**vocabulary), [width, hidden]
        types = len(self.vocabulary.words)
        self.type_vectors = nn.Parameter(torch.zeros(types, width + hidden))
        if not self.type_vectors.is_meta:  # as when a model loads: arithmetic there would import torch's compiler
            self.type_vectors.data[:, width:] = torch.randn(types, hidden) * 0.3
        self.out = nn.Linear(hidden, width)

    @classmethod
    def fit(cls, items: Sequence[list[str]], width: int, hidden: int) -> Self:
        return cls(width, hidden, asdict(Vocabulary.fit(items, VOCABULARY)))

    def read(self, items: Sequence[list[str]], device: torch.device) -> Inputs:
        return [Ragged.of_lists([self.vocabulary.ids(types) for types in items], torch.long)]

    def forward(self, inputs: Inputs, structure: Tensor) -> Tensor:
        types = inputs[0]
        bag = functional.embedding_bag(types.values, self.type_vectors, types.starts, mode="sum")
        direct, hidden = (bag / types.lengths[:, None].sqrt()).split(self.widths, 1)
        return direct + self.out(hidden.relu()) * 0.1
