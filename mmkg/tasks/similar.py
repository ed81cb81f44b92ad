"""The entities nearest to one, or to a sum and difference of several."""

from collections.abc import Sequence

import pandas as pd
import torch
from torch.nn.functional import normalize

from mmkg.model.embeddings import ALL, Embeddings
from mmkg.scoring.products import inner_products
from mmkg.tasks.lookup import Lookup, check_top
from mmkg_datasets.errors import InputError


def similar(
    model: Embeddings, plus: Sequence[str], minus: Sequence[str], top: int, view: str, type_: str | None
) -> pd.DataFrame:
    """By the cosine between the `view` of each other entity and the sum of the given entities' unit vectors.

    A given entity that lacks the view comes with those that it has, so a sentence finds pictures.
    """
    check_top(top)
    if not plus:
        raise InputError("Give an entity, or describe a new one.")
    lookup, chosen = Lookup(model), model.view(view)
    ids = lookup.entities([*plus, *minus], model.present, ALL)
    given = chosen.vectors[ids].where(chosen.has[ids, None], model.blend(model.weights, ids).vectors)
    added, taken = normalize(given).split([len(plus), len(minus)])
    query = added.sum(0) - taken.sum(0)
    if query.norm() < 1e-5:
        raise InputError("These entities cancel out, so nothing is near their sum.")
    allowed = chosen.has.index_fill(0, ids, False) & (True if type_ is None else lookup.of_type(type_))
    cosines = inner_products(normalize(query[None]), chosen.vectors)[0] / chosen.lengths
    scores, best = cosines.where(allowed, -torch.inf).topk(min(top, int(allowed.sum())))
    labels = [model.entities[entity] for entity in best.tolist()]
    return lookup.named(pd.DataFrame({"entity": labels, "score": scores.tolist()}))
