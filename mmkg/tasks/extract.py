"""New facts from sentences or from an extractor's scores, and how much the graph adds to the text."""

import logging
from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from mmkg.extraction.fusion import FORMS, LEAST_FACTS, Fusion, cross_validated, curve
from mmkg.extraction.graph_scores import graph_scores, with_mentioned
from mmkg.model.embeddings import Embeddings
from mmkg.tasks.candidates import Candidates, Truth
from mmkg.tasks.embed import covering
from mmkg.tasks.lookup import Lookup
from mmkg_datasets.errors import InputError, counted, unknown_label
from mmkg_datasets.graph import COLUMNS, Graph
from mmkg_datasets.sentences import Pair
from mmkg_datasets.tables import TableSource

log = logging.getLogger("mmkg")

_FOLDS = 5


def extract(
    model: Embeddings,
    graph: Graph,
    scores: TableSource | None,
    sentences: TableSource | None,
    form: str,
    text_encoder: str,
    least: float,
) -> dict[str, Any]:
    if form not in FORMS:
        raise unknown_label("fusion", form, FORMS)
    if not 0 <= least <= 1:
        raise InputError(f"The least probability must be from 0 to 1, not {least}.")
    if scores is not None and sentences is not None:
        raise InputError("Give either scores or sentences to extract from, not both.")
    given = Candidates(model, graph, scores, sentences)
    valid, test = given.held_out()
    rows = given.score_sentences(valid, test, text_encoder) if given.scores is None else given.scores
    mentions = {end: end for side in ("head", "tail") for end in rows[side]} | given.mentions
    model = with_mentioned(covering(model, graph), mentions)
    fusion = Fusion(rows, graph_scores(model, rows))
    if unknown := int(np.isnan(fusion.graph).sum()):
        log.info(f"The model has no vector for an end of {unknown:,} of the {counted(len(rows), 'candidate')}.")
    pairs = list(zip(rows["head"], rows["tail"], strict=True))
    labels = valid | test
    truth = np.array([r in labels.get(pair, ()) for pair, r in zip(pairs, rows["relation"], strict=True)])
    fit = np.array([pair in valid for pair in pairs])
    result: dict[str, Any] = {"fusion": form, "fitted_on": len(valid), "measured_on": None, "auc": None}
    rows = rows.assign(score=fusion.fixed("sum", 0.5), graph=fusion.graph, probability=np.nan)
    sizes = (len({pair for pair, own in zip(pairs, fit & kind, strict=True) if own}) for kind in (truth, ~truth))
    if min(sizes) < LEAST_FACTS:
        log.warning(
            "Too few held-out pairs to fit the fusion, so the facts have a plain sum and no probability, and the "
            "least probability applies to the text's score, if that is one. "
            "Give sentences_valid, or scores for pairs of the model's valid triples too."
        )
    else:
        rows["score"] = rows["probability"] = fusion.probabilities(form, fit, truth)
        result |= _measured(fusion, form, pairs, fit, truth, test or valid, bool(test), given.trained_entities)
    is_new = [r not in given.known.get(pair, ()) for pair, r in zip(pairs, rows["relation"], strict=True)]
    is_asked = [not given.wanted or pair in given.wanted for pair in pairs]
    rows = rows[np.array(is_new) & is_asked & ~(rows["probability"].fillna(rows["text_probability"]) < least)]
    shown = [*COLUMNS, "score", "probability", "given" if "given" in rows else "text", "graph", "sentence"]
    facts = rows.sort_values("score", ascending=False, kind="stable", ignore_index=True)[shown]
    skipped = {name: dict(one.lines) for name, one in given.skipped.items() if one.lines}
    return result | {"skipped": skipped, "facts": Lookup(model).named(facts.rename(columns={"given": "text"}))}


def _measured(
    fusion: Fusion,
    form: str,
    pairs: list[Pair],
    fit: np.ndarray,
    truth: np.ndarray,
    asked: Truth,
    is_test: bool,
    trained: Collection[str],
) -> dict[str, Any]:
    """On the test pairs or, without any, on the valid ones by cross-validation."""
    with_facts = sorted({pair for pair, own in zip(pairs, truth, strict=True) if own})
    fold_of = {pair: place % _FOLDS for place, pair in enumerate(dict.fromkeys([*with_facts, *pairs]))}
    scores = {"text": fusion.text, "graph": fusion.graph}
    for name, own in (("fused", form), ("control", "control")):
        predict = partial(fusion.probabilities, own, truth=truth)
        scores[name] = predict(fit) if is_test else cross_validated(predict, fit, np.array([fold_of[p] for p in pairs]))

    def over(chosen: Truth) -> dict[str, Any]:
        inside, facts = np.array([pair in chosen for pair in pairs]), sum(map(len, chosen.values()))
        found = {name: curve(own[inside], truth[inside], facts) for name, own in scores.items()}
        by_measure = {key: {name: found[name][key] for name in scores} for key in found["text"]}
        return {"pairs": len(chosen), "true_facts": facts, **by_measure}

    in_graph = over({pair: own for pair, own in asked.items() if all(end in trained for end in pair)})
    return over(asked) | {"measured_on": "test" if is_test else "valid, cross-validated", "both_in_graph": in_graph}
