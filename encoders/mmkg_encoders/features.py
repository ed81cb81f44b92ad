"""Trained heads over fixed feature vectors."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from .base import Encoder, Inputs, Ragged
from .errors import EncoderError
from .memory import spacious

_OUTPUT_SCALE = 0.1  # from features of unit spread to the usual size of an embedding


class Head(nn.Module):
    """Standardised features through a linear map, plus one hidden layer beside it."""

    mean: Tensor
    scale: Tensor

    def __init__(self, features: int, hidden: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))
        self.direct = nn.Linear(features, width)
        self.hidden = nn.Linear(features, hidden)
        self.out = nn.Linear(hidden, width, bias=False)

    def calibrate(self, features: Tensor) -> None:
        self.mean.copy_(features.mean(0))
        spread = features.std(0, correction=0)
        # A feature that barely varies in training must not be blown up for a new entity.
        self.scale.copy_(torch.where(spread > 0, 1 / spread.clamp_min(0.01 * spread.median()), 0))

    def forward(self, features: Tensor, dropout: float = 0.0) -> Tensor:
        standard = nn.functional.dropout((features - self.mean) * self.scale, dropout, self.training)
        return (self.direct(standard) + self.out(self.hidden(standard).relu())) * _OUTPUT_SCALE


class FeatureEncoder(Encoder):
    """The user's own vectors."""

    def __init__(self, width: int, features: int, hidden: int) -> None:
        super().__init__(width=width, features=features, hidden=hidden)
        self.head = Head(features, hidden, width)

    def read(self, items: Sequence[np.ndarray], device: torch.device) -> Inputs:
        rows, expected = spacious(len(items), len(items[0])), self.settings["features"]
        np.stack(items, out=rows.numpy())
        if rows.shape[1] != expected:
            raise EncoderError(f"The features have {rows.shape[1]} columns, but the model was trained on {expected}.")
        return [Ragged.of_rows(rows)]

    def calibrate(self, inputs: Inputs) -> None:
        self.head.calibrate(inputs[0].values)

    def forward(self, inputs: Inputs, structure: Tensor) -> Tensor:
        return self.head(inputs[0].values)
