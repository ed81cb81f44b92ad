"""Brings the auxiliary views into a model that was trained on the triples alone.

`joint` is the papers' way: the mixed energy trains structure, relations and encoders together. `residual` also makes
an entity's structural vector the sum of a free row and its side information, which predicts best among known
entities. `zero-shot` is `joint`, tilted towards new entities at some cost to the known ones. `frozen` fits the
encoders to a model that stays as it is, so it can do no harm.
"""

import logging
from collections.abc import Mapping
from dataclasses import replace

from mmkg.evaluation.ranking import Ranker
from mmkg.model.embeddings import Embeddings
from mmkg.model.views import Reading
from mmkg.options import STRUCTURE, Options
from mmkg.training.effort import WARM_SHARE
from mmkg.training.problem import Tables
from mmkg.training.session import Session
from mmkg.training.trainer import Stage
from mmkg.training.weighting import favouring_new_entities, weighed

log = logging.getLogger("mmkg")

# SS, SA, AS, AA. Under `residual` SS trains the encoders too, and under `frozen` it would train nothing.
ALPHA = {
    "residual": (0.74, 0.12, 0.12, 0.02),
    "joint": (0.25, 0.25, 0.25, 0.25),
    "zero-shot": (0.0, 0.4, 0.4, 0.2),
    "frozen": (0.0, 0.4, 0.4, 0.2),
}
_ZERO_SHOT_PENALTY = 0.2  # the full one keeps encoded vectors short, and so behind the known entities
_MANY_NEWCOMERS = 0.1  # of the entities
_RATE = 0.6  # of the first stage's learning rate
_RESIDUAL_START = 0.6  # structural rows shrink to this share, to leave room for what the encoders will add
# Types and attributes are predicted from the structural vector, which must therefore not hold them.
_NEVER_RESIDUAL = {"types", "attributes"}


def fuse(session: Session, plain: Embeddings, tables: Tables, readings: Mapping[str, Reading]) -> Embeddings:
    """The model with those of the views that train with the structure. `completed` adds the others."""
    options, valid = plain.options, session.valid
    among_known = valid.only(~plain.is_zero_shot(valid.triples).any(1))
    mode = options.fusion
    if mode == "auto" and (awaited := _of_untested_newcomers(session, readings, among_known)):
        log.info("Many entities have no training triple, and valid has none of them: training for zero-shot")
        session.record["fusion"] = dict.fromkeys(awaited, "zero-shot")
        return _train(session, tables, awaited, "zero-shot")
    if mode == "auto":
        mostly_known = 2 * len(among_known.triples) >= len(valid.triples)
        mode = "frozen" if not len(valid.triples) else "residual" if mostly_known else "zero-shot"
    if mode == "frozen":
        best = plain
    elif options.fusion == "auto":
        best = _best_subset(session, plain, tables, readings, mode, among_known if mode == "residual" else valid)
    else:
        best = _train(session, tables, readings, mode)
    session.record["fusion"] = {view: mode for view in readings if view in best.views}
    if mode != "frozen" and (rest := [view for view in readings if view not in best.views]):
        log.info(f"Valid gained nothing from training with {' and '.join(rest)}: fitting to the model without it")
    return best


def completed(session: Session, model: Embeddings, readings: Mapping[str, Reading]) -> Embeddings:
    """Fit the views that the model lacks to it, and weigh them all."""
    if rest := {view: reading for view, reading in readings.items() if view not in model.views}:
        start = session.problem.tables_of(model)
        session.fallback[:] = [model]
        fitted = _train(session, start, rest, "frozen")
        model = replace(model, views={view: (fitted.views | model.views)[view] for view in (STRUCTURE, *readings)})
        session.record["fusion"] |= dict.fromkeys(rest, "frozen")
    if "zero-shot" in session.record["fusion"].values():
        model = favouring_new_entities(model, session.valid)
    return weighed(model, session.valid)


def fusion_stage(options: Options, readings: Mapping[str, Reading], mode: str, epochs: float, rate: float) -> Stage:
    """`rate` is a share of the first stage's."""
    return Stage(
        name=f"{' and '.join(readings)} ({mode})" if readings else "triples",
        epochs=epochs,
        learning_rate=0.0 if mode == "frozen" else options.learning_rate * rate,
        readings=readings,
        alpha=options.alpha or ALPHA[mode],
        residual=tuple(view for view in readings if mode == "residual" and view not in _NEVER_RESIDUAL),
        for_new_entities=mode == "zero-shot",
        penalty=_ZERO_SHOT_PENALTY if mode == "zero-shot" else 1.0,
    )


def _of_untested_newcomers(session: Session, readings: Mapping[str, Reading], known: Ranker) -> dict[str, Reading]:
    """The views that many new entities rely on, if valid has next to none of those and so cannot speak for them."""
    if len(known.triples) < 0.99 * len(session.valid.triples):
        return {}
    is_new = ~session.problem.in_train
    return {view: r for view, r in readings.items() if (r.has & is_new).float().mean() >= _MANY_NEWCOMERS}


def _best_subset(
    session: Session, plain: Embeddings, tables: Tables, readings: Mapping[str, Reading], mode: str, judge: Ranker
) -> Embeddings:
    """Train with all the views, then without the weakest, for as long as that helps. The best on valid wins."""

    def mrr(model: Embeddings, view: str) -> float:
        return judge.mrr(model.predictor(model.weights_for(view)))

    best, highest = plain, mrr(plain, STRUCTURE)
    while readings:
        trial = _train(session, tables, readings, mode)
        if (score := mrr(trial, "all")) > highest:
            best, highest = trial, score
        elif best is not plain:
            break
        weakest = min(readings, key=lambda view: mrr(trial, view))
        readings = {view: reading.copy() for view, reading in readings.items() if view != weakest}
    return best


def _train(session: Session, start: Tables, readings: Mapping[str, Reading], mode: str) -> Embeddings:
    options = session.problem.options
    share = WARM_SHARE if all(reading.is_trained for reading in readings.values()) else 1
    stage = fusion_stage(options, readings, mode, share * options.fusion_epochs, _RATE)
    return session.train(replace(stage, shrinkage=_RESIDUAL_START) if stage.residual else stage, start)[0]
