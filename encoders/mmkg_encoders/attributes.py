"""An entity's row of a table as a vector. Numbers fall into bins."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import torch

from .base import Inputs
from .types import VOCABULARY, TypeEncoder
from .words import Vocabulary

Row = Sequence[tuple[str, str]]
"""Attributes with their values. One may have several."""

_BINS = 10
_MANY_NUMBERS = 20  # an attribute with more distinct values, nearly all of them numbers, is a quantity


def as_number(text: str) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        return None


@dataclass
class Bins:
    edges: dict[str, list[float]]
    """For each numeric attribute, the deciles of its training values."""

    @classmethod
    def fit(cls, rows: Iterable[Row], declared: Collection[str]) -> Self:
        texts, edges = defaultdict(list), {}
        for row in rows:
            for attribute, value in row:
                texts[attribute].append(value)
        for attribute, values in sorted(texts.items()):
            numbers = [number for number in map(as_number, values) if number is not None]
            looks_numeric = len(set(numbers)) > _MANY_NUMBERS and len(numbers) >= 0.95 * len(values)
            if numbers and (attribute in declared or looks_numeric):
                deciles = np.quantile(numbers, np.arange(1, _BINS) / _BINS, method="higher")
                edges[attribute] = _readable({float(edge) for edge in deciles if edge > min(numbers)})
        return cls(edges)

    def value(self, attribute: str, text: str) -> str | None:
        """A category as it is, and a number as its bin. None where a number is due and the text is none."""
        if attribute not in self.edges:
            return text
        if (number := as_number(text)) is None:
            return None
        edges = self.edges[attribute]
        low, high = [-math.inf, *edges, math.inf][(place := bisect_right(edges, number)) : place + 2]
        return f"[{low:.15g}, {high:.15g})"


def _readable(edges: set[float]) -> list[float]:
    """Rounded, but so that none moves by over a quarter of the way to another."""
    exact = sorted(edges)
    gaps = np.diff([-math.inf, *exact, math.inf])
    rooms = np.minimum(gaps[1:], gaps[:-1]) / 4 if len(exact) > 1 else [0] * len(exact)
    choices = ([float(f"{edge:.{digits}g}") for digits in range(2, 18)] for edge in exact)
    return [
        next(x for x in own if abs(x - edge) <= room) for own, edge, room in zip(choices, exact, rooms, strict=True)
    ]


class AttributeEncoder(TypeEncoder):
    """As for types. A number also counts for every edge that it reaches, so that near bins get near vectors."""

    def __init__(self, width: int, hidden: int, vocabulary: dict[str, Any], edges: dict[str, list[float]]) -> None:
        super().__init__(width, hidden, vocabulary)
        self.settings["edges"], self.bins = edges, Bins(edges)

    @classmethod
    def for_rows(cls, rows: Sequence[Row], width: int, hidden: int, bins: Bins) -> Self:
        return cls(width, hidden, asdict(Vocabulary.fit([_words(row, bins) for row in rows], VOCABULARY)), bins.edges)

    def read(self, items: Sequence[Any], device: torch.device) -> Inputs:
        return super().read([_words(row, self.bins) for row in items], device)


def _words(row: Row, bins: Bins) -> list[str]:
    words = set()
    for attribute, text in row:
        if (value := bins.value(attribute, text)) is not None:
            words.add(f"{attribute}\n{value}")
            words.update(f"{attribute}\n≥{edge}" for edge in bins.edges.get(attribute, ())[::2] if float(text) >= edge)
    return sorted(words)
