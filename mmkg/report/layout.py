"""Vectors as points on a map, with neighbours close together."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

_NEIGHBOURS, _STRANGERS, _ROUNDS = 10, 15, 300


def layout(vectors: Tensor) -> Tensor:
    """[entity, 2], by the forces of UMAP (McInnes et al., 2018) on the nearest neighbours by cosine.

    scikit-learn's t-SNE would take longer than all the rest of a report.
    """
    count, random = len(vectors), torch.Generator().manual_seed(0)
    units = normalize(vectors.cpu() - vectors.cpu().mean(0))
    nearest = torch.cat([(part @ units.T).topk(min(count, _NEIGHBOURS + 1)).indices for part in units.split(1024)])
    axes = torch.linalg.eigh(units.T @ units).eigenvectors[:, [-1, -min(2, units.shape[1])]]
    points = units @ axes
    points = points / points.std(correction=0).clamp_min(1e-9) * 4 + 0.01 * torch.randn(count, 2, generator=random)
    ends = nearest.flatten()
    for step in range(_ROUNDS):
        near = points[:, None] - points.index_select(0, ends).view(count, -1, 2)
        pull = near / (1 + near.square().sum(-1, keepdim=True))
        far = points[:, None] - points[torch.randint(count, (count, _STRANGERS), generator=random)]
        squares = far.square().sum(-1, keepdim=True)
        push = (far / ((0.01 + squares) * (1 + squares))).clamp(-2, 2).sum(1)
        force = (4 * push - pull.sum(1)).index_add_(0, ends, pull.flatten(0, 1))
        points += 0.25 * (1 - step / _ROUNDS) * force
    return points
