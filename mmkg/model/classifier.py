"""From an entity's vectors to the probabilities of its types."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from mmkg.model.views import View
from mmkg_datasets.hierarchy import lineage


@dataclass
class TypeClassifier:
    """A logistic regression for each type and view. An entity gets the mean logit of the views that it has."""

    types: list[str]
    """Sorted, so that a parent comes before its children."""
    weights: dict[str, Tensor]
    """By view, [type, width + 1]. The last column is the intercept."""

    def covers(self, views: Mapping[str, View]) -> Tensor:
        return torch.stack([views[name].has for name in self.weights]).any(0)

    def probabilities(self, views: Mapping[str, View], entities: Tensor) -> Tensor:
        """[entity, type]. An entity with none of the views gets ½ throughout."""
        has = torch.stack([views[name].has[entities] for name in self.weights])[..., None]
        logits = torch.stack(
            [views[name].vectors[entities] @ w[:, :-1].T + w[:, -1] for name, w in self.weights.items()]
        )
        found = ((logits * has).sum(0) / has.sum(0).clamp_min(1)).cpu().double().sigmoid()
        column = {path: position for position, path in enumerate(self.types)}
        for path in self.types:  # a child is never likelier than its parent
            found[:, column[path]] = found[:, [column[node] for node in lineage(path) if node in column]].amin(1)
        return found
