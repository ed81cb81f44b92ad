"""Sm2r's bag of words (Weston et al., 2013), for a sentence that mentions two entities."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from .base import Encoder, Inputs, Ragged
from .words import Vocabulary, split_words

_WINDOW = 3  # words outside the two mentions
_DROPOUT = 0.3

Span = tuple[int, int]


def mention_words(text: str, head: Span, tail: Span) -> list[str]:
    """The words in and around the mentions, each also marked with its place. A bag has no order of its own."""
    (a, b), (c, d) = sorted([head, tail])
    order, inner = "<" if head < tail else ">", split_words(text[b:c]) or [text[b:c].strip()]
    places = {
        "before": split_words(text[:a])[-_WINDOW:],
        "between": inner[: 4 * _WINDOW] + inner[4 * _WINDOW :][-_WINDOW:],
        "after": split_words(text[d:])[:_WINDOW],
        "first": inner[:1],
        "last": inner[-1:],
        "gap": [str(len(inner).bit_length())],
    }
    marked = [f"{place}{order} {word}" for place, words in places.items() for word in words]
    named = [
        f"{end} {word}" for end, span in (("head", head), ("tail", tail)) for word in split_words(text[slice(*span)])
    ]
    return [*marked, *named, *places["between"]]


class MentionEncoder(Encoder):
    """The mean of the word vectors."""

    learning_rate = 0.03

    def __init__(self, width: int, vocabulary: dict[str, Any]) -> None:
        super().__init__(width=width, vocabulary=vocabulary)
        self.vocabulary = Vocabulary(**vocabulary)
        self.word_vectors = nn.Parameter(torch.randn(len(self.vocabulary.words), width) * 0.1)

    @classmethod
    def create(cls, items: Sequence[list[str]], width: int) -> Self:
        return cls(width, asdict(Vocabulary.fit(items)))

    def read(self, items: Sequence[list[str]], device: torch.device) -> Inputs:
        return [Ragged.of_lists(map(self.vocabulary.ids, items), torch.long)]

    def forward(self, inputs: Inputs, structure: Tensor) -> Tensor:
        words = inputs[0]
        shares = functional.dropout(1 / words.lengths[words.owners], _DROPOUT, self.training)
        return functional.embedding_bag(
            words.values, self.word_vectors, words.starts, mode="sum", per_sample_weights=shares
        )
