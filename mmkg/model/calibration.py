"""From a triple's score to the probability that it is true."""

import math
from dataclasses import dataclass

from torch import Tensor

_LEAST_SLOPE = 1e-6


@dataclass
class Calibration:
    """σ(slope × score + intercept), where half of the triples that are asked about are false."""

    relations: Tensor
    """[relation, 2]: slope and intercept. A relation's threshold is thus −intercept / slope."""
    new: Tensor
    """[2]: added to both for a triple with an entity that has no structural vector."""

    def logits(self, scores: Tensor, relations: Tensor, is_new: Tensor, false_share: float = 0.5) -> Tensor:
        slope, intercept = (self.relations[relations] + is_new[:, None] * self.new).T
        prior = math.log((1 - false_share) / false_share)
        return slope.clamp_min(_LEAST_SLOPE) * scores + intercept + prior
