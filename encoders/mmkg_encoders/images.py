"""IKRL's picture encoder (Xie et al., 2017): a frozen network, a trained head, and attention over the pictures."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .base import Encoder, Inputs, Ragged
from .features import Head
from .frozen_images import FrozenImages

DROPOUT = 0.2  # a head soon learns a few thousand pictures by heart


class ImageEncoder(Encoder):
    """e = Σ a_i p_i. The weights a are softmax(p_i·q) (`att`), equal (`avg`), or all on the highest p_i·q (`max`).

    The query q is the entity's structural vector or, if it has none, the mean of its p_i. The products are divided
    by √width: unscaled, attention settles on one picture and new entities lose the others.
    """

    def __init__(self, width: int, network: dict[str, Any], hidden: int, pooling: str) -> None:
        super().__init__(width=width, network=network, hidden=hidden, pooling=pooling)
        self.network, self.pooling = FrozenImages(**network), pooling
        self.head = Head(self.network.width, hidden, width)

    def read(self, items: Sequence[Sequence[Path]], device: torch.device) -> Inputs:
        features, readable = self.network.features(list(chain.from_iterable(items)), device)
        owners = torch.repeat_interleave(torch.tensor([len(paths) for paths in items]))
        return [Ragged(features, owners[torch.tensor(readable)].bincount(minlength=len(items)))]

    def calibrate(self, inputs: Inputs) -> None:
        self.head.calibrate(inputs[0].values)

    def forward(self, inputs: Inputs, structure: Tensor) -> Tensor:
        return self.attend(inputs, structure)[0]

    def attend(self, inputs: Inputs, structure: Tensor) -> tuple[Tensor, Tensor]:
        """The vectors, and each picture's a."""
        pictures, owners = self.head(inputs[0].values, DROPOUT).float(), inputs[0].owners

        def pooled(weights: Tensor) -> tuple[Tensor, Tensor]:
            shares = weights / weights.new_zeros(len(structure)).index_add(0, owners, weights)[owners]
            return torch.zeros_like(structure).index_add(0, owners, shares[:, None] * pictures), shares

        even = pooled(pictures.new_ones(len(pictures)))
        if self.pooling == "avg":
            return even
        query = torch.where(structure.any(1, keepdim=True), structure, even[0].detach())
        fit = (pictures * query[owners]).sum(1) / pictures.shape[1] ** 0.5
        best = fit.new_zeros(len(structure)).scatter_reduce(0, owners, fit.detach(), "amax", include_self=False)[owners]
        return pooled((fit - best).exp() if self.pooling == "att" else (fit == best).float())
