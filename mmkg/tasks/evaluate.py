"""Rank a graph's test triples, and account for every one of them."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mmkg.evaluation.attributes import measure_attributes
from mmkg.evaluation.classification import calibrate, classify, corrupted
from mmkg.evaluation.metrics import measure, metrics
from mmkg.evaluation.ranking import ENDS, Ranker
from mmkg.model.embeddings import ALL, Embeddings
from mmkg.model.sides import COLUMN, Side
from mmkg.tasks.attributes import fitted_classifier
from mmkg.tasks.embed import covering
from mmkg.tasks.lookup import Lookup
from mmkg_datasets.attributes import facts
from mmkg_datasets.errors import InputError, unknown_label
from mmkg_datasets.graph import Graph
from mmkg_datasets.triples import among, distinct, positions, renumbered

_SIDES: dict[str, tuple[Side, ...]] = {"entity": ENDS, "relation": ("relation",), "classification": (), "attribute": ()}


class NothingToMeasure(InputError):
    pass


def evaluate(
    model: Embeddings,
    graph: Graph,
    view: str,
    split: str,
    type_constraint: bool,
    only: str | None,
    detailed: bool = False,
) -> dict[str, Any]:
    if only not in (None, *_SIDES):
        raise unknown_label("measure", str(only), _SIDES)
    if split not in ("valid", "test"):
        raise unknown_label("split", split, ("valid", "test"))
    model = covering(model, graph)
    if only == "attribute":
        if split != "test":
            raise InputError("Attributes are measured on test alone: training ends by learning their valid values.")
        return _attributes(model, graph) | {"split": split}
    translated = partial(
        renumbered,
        entities=positions(graph.entities, model.entities),
        relations=positions(graph.relations, model.relations),
    )
    if len(getattr(graph, split)):
        asked = translated(getattr(graph, split))
    elif graph.fingerprint() == model.record["fingerprint"]:
        asked = model.triples[split].cpu().numpy()
    else:  # a file of triples that the model has not seen
        asked = translated(graph.train)
    excluded_ids = [model.relation_ids[label] for label in model.options.exclude_relation]
    excluded = np.isin(asked[:, 1], excluded_ids)
    asked = asked[~excluded]
    trained_on = among(asked, model.triples["train"].cpu().numpy())
    if not len(asked) or trained_on.mean() > 0.5:
        cause = "Most of these triples were trained on" if len(asked) else f"No {split} triple was held out"
        raise NothingToMeasure(f"{cause}, so there is nothing to measure. Give a {split} file of triples that are new.")

    known = distinct(model.known.cpu().numpy(), *map(translated, (graph.train, graph.valid, graph.test)))
    triples = torch.tensor(asked, device=model.device)
    predictor = model.predictor_for(view, type_constraint)
    scored, reasons = _account(
        {
            "trained_on": torch.tensor(trained_on, device=model.device),
            "untrained_relation": ~predictor.trained[triples[:, 1]],
            "entity_without_vector": ~predictor.present[triples[:, ::2]].all(1),
        }
    )
    ranker = Ranker(triples, torch.tensor(known, device=model.device), _SIDES[only] if only else tuple(COLUMN))
    result = measure(model, predictor, ranker, scored, detailed)
    if detailed:
        index = pd.MultiIndex.from_frame(Lookup(model).labelled(triples))
        result["reciprocal_ranks"] = pd.Series(result["reciprocal_ranks"], index)
    for task, sides in _SIDES.items():
        if task in result and any(getattr(bonus, task) is not None for bonus in predictor.bonuses):
            bare = replace(predictor, bonuses=())
            ranks = torch.stack([ranker.ranks(bare, side)[:, 1].where(scored, torch.inf) for side in sides])
            last = len(model.entities if task == "entity" else model.relations)
            result[task]["without_evidence"] = metrics(ranks.cpu().numpy(), last)
    if only is None and model.attribute_classifier and split == "test":
        with suppress(NothingToMeasure):
            result |= _attributes(model, graph)
    if only in (None, "classification"):
        valid, given = (translated(getattr(graph, f"{part}_negatives")) for part in ("valid", split))
        calibration = model.calibration if view == ALL else calibrate(model, predictor, valid)
        given = given[~np.isin(given[:, 1], excluded_ids)]
        false = torch.tensor(given, device=model.device) if len(given) else corrupted(model, triples[scored], known)
        result["classification"] = None
        if calibration and len(false):
            negatives = {"negatives": "given" if len(given) else "corrupted"}
            result["classification"] = classify(model, predictor, calibration, triples, false, scored) | negatives
    return result | {
        "type_constraint": type_constraint,
        "view": view,
        "split": split,
        "candidates": int(predictor.present.sum()),
        "scored": int(scored.sum()),
        "unscored": int((~scored).sum()),
        "unscored_reasons": reasons,
        "excluded": int(excluded.sum()),
    }


def _attributes(model: Embeddings, graph: Graph) -> dict[str, Any]:
    values = fitted_classifier(model).values
    if not (asked := facts(graph.attributes.get("attributes_test")) or values.test):
        raise NothingToMeasure("No attribute value was held out, so there is nothing to measure.")
    if 2 * sum(values.has(*fact) for fact in asked) > len(asked):
        raise NothingToMeasure(
            "Most of these attribute values were trained on. Train with attributes_test, to hide them."
        )
    return measure_attributes(model, asked)


def _account(obstacles: dict[str, Tensor]) -> tuple[Tensor, dict[str, int]]:
    """Which triples are clear of all obstacles, and how many stop at each. The first obstacle counts."""
    clear, counts = torch.ones_like(next(iter(obstacles.values()))), {}
    for reason, applies in obstacles.items():
        if count := int((clear & applies).sum()):
            counts[reason] = count
        clear &= ~applies
    return clear, counts
