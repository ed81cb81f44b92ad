"""A view gives entities a vector: the structural table, or an encoder over one kind of side information."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from mmkg_datasets.hierarchy import with_ancestors
from mmkg_datasets.side import SideInformation
from mmkg_encoders.base import Encoder, Inputs
from mmkg_encoders.images import ImageEncoder
from mmkg_encoders.text import Text

ENCODED_AT_ONCE = 2048


@dataclass
class View:
    vectors: Tensor
    """[entity, width], with zeros for the entities that lack the view."""
    has: Tensor
    encoder: Encoder | None = None
    attention: Tensor | None = None
    """Of each readable picture, in the order of the entities. The album keeps it."""

    @cached_property
    def lengths(self) -> Tensor:
        return self.vectors.norm(dim=1).clamp_min(1e-12)


def items_of(view: str, side: SideInformation) -> Mapping[str, Any]:
    """By label, what the encoder of an auxiliary view reads."""
    if view == "types":
        return {label: with_ancestors(paths) for label, paths in side.types.items()}
    if view != "text":
        return getattr(side, view)
    labels = sorted(side.names.keys() | side.descriptions.keys())
    return {label: Text(side.names.get(label, ""), side.descriptions.get(label, "")) for label in labels}


class Reading:
    """An encoder with its inputs, for those of the labels that it can use."""

    def __init__(self, encoder: Encoder, items: Mapping[str, Any], labels: Sequence[str], device: torch.device) -> None:
        self.encoder, self.is_trained = encoder.to(device), False
        given = torch.tensor([label in items for label in labels], dtype=torch.bool, device=device)
        inputs = encoder.read([items[label] for label in labels if label in items], device) if given.any() else []
        self._inputs = [field.to(device) for field in inputs]
        self._item_of = given.cumsum(0) - 1
        self.has = given.masked_scatter(given, self._inputs[0].lengths > 0) if inputs else given

    def copy(self) -> Reading:
        """The same inputs, with an encoder that can be trained apart from this one."""
        twin = copy.copy(self)
        twin.encoder = copy.deepcopy(self.encoder)
        return twin

    def inputs(self, entities: Tensor) -> Inputs:
        items = self._item_of[entities]
        return [field.take(items) for field in self._inputs]

    @torch.no_grad()
    def view(self, structure: Tensor) -> View:
        self.encoder.eval()
        vectors, shares = torch.zeros_like(structure), []
        for entities in self.has.nonzero()[:, 0].split(ENCODED_AT_ONCE) if self.has.any() else ():
            if type(self.encoder) is ImageEncoder:
                vectors[entities], own = self.encoder.attend(self.inputs(entities), structure[entities])
                shares.append(own)
            else:
                vectors[entities] = self.encoder(self.inputs(entities), structure[entities])
        return View(vectors, self.has, self.encoder, torch.cat(shares) if shares else None)
