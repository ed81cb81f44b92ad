"""How likely triples are to be true, and which of a graph's own are likeliest to be wrong."""

import logging

import numpy as np
import pandas as pd
from torch import Tensor

from mmkg.evaluation.classification import logits
from mmkg.model.embeddings import ALL, Embeddings
from mmkg.model.predictor import Predictor
from mmkg.tasks.lookup import Lookup, check_top
from mmkg.tasks.predict import Explain
from mmkg_datasets.errors import InputError, counted
from mmkg_datasets.graph import Graph
from mmkg_datasets.triples import distinct, positions, renumbered

log = logging.getLogger("mmkg")


def check(
    model: Embeddings,
    predictor: Predictor,
    triples: Tensor,
    top: int | None,
    false_share: float,
    explain: Explain | None,
) -> pd.DataFrame:
    """In the order given or, with `top`, that many of the least plausible."""
    if not 0 < false_share < 1:
        raise InputError(f"The share of false triples must be above 0 and below 1, not {false_share}.")
    if top is not None:
        check_top(top)
    lookup, scores = Lookup(model), predictor.score(triples)
    rows = lookup.labelled(triples).assign(score=scores.cpu().numpy(), probability=np.nan)
    if model.calibration:
        found = logits(model, model.calibration, triples, scores, false_share)
        rows["probability"] = found.where(~predictor.is_ruled_out(triples), -np.inf).cpu().double().sigmoid().numpy()
    else:
        log.warning("The model has no probabilities: it had no validation triples to calibrate them on.")
    rows["trained_on"] = model.was_trained_on(triples).cpu().numpy()
    if top is not None:
        # A model remembers what it was trained on, so such a triple is compared only with its like.
        doubt = rows.groupby("trained_on")["probability" if model.calibration else "score"].rank(pct=True)
        rows = rows.loc[doubt.nsmallest(top).index]
    rows = lookup.named(rows)
    if explain:
        rows["evidence"] = explain(triples[rows.index.tolist()], ["relation"] * len(rows), ALL)
    return rows.reset_index(drop=True)


def own_triples(model: Embeddings, predictor: Predictor, graph: Graph | None) -> Tensor:
    """Those that can be scored, of a graph or else of the model."""
    triples, total = model.known, len(model.known)
    if graph is not None:
        rows = distinct(graph.train, graph.valid, graph.test)
        ids = positions(graph.entities, model.entities), positions(graph.relations, model.relations)
        triples, total = triples.new_tensor(renumbered(rows, *ids)), len(rows)
    triples = triples[predictor.scorable(triples)]
    if not len(triples):
        raise InputError("The model has vectors for none of these triples.")
    if len(triples) < total:
        log.warning(f"Not checked: {counted(total - len(triples), 'triple')} with a label that has no vector.")
    return triples
