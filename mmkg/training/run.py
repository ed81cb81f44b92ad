"""One whole run: from a graph and options to a model."""

import logging
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from mmkg.evaluation.classification import calibrate
from mmkg.evaluation.ranking import Ranker
from mmkg.model.album import Album
from mmkg.model.embeddings import ALL, Embeddings
from mmkg.model.folder import Workshop
from mmkg.model.storage import is_finished, publish, save
from mmkg.model.views import Reading
from mmkg.options import STRUCTURE, Options
from mmkg.plugins import Plugins
from mmkg.runtime import find_device, threads
from mmkg.text import table
from mmkg.training.attributes import Attributes
from mmkg.training.bonuses import with_evidence
from mmkg.training.checkpoints import Checkpoints, fingerprint
from mmkg.training.effort import check_memory, settle
from mmkg.training.fusion import completed, fuse
from mmkg.training.kr_ear import classifier_for
from mmkg.training.problem import Problem, Tables
from mmkg.training.session import Callback, Session
from mmkg.training.side_views import default_text_encoder, read_views, side_items
from mmkg.training.stopping import Interrupted, deferred_signals
from mmkg.training.team import Team
from mmkg.training.trainer import Stage
from mmkg.training.typed import Types
from mmkg.training.warm import WarmStart
from mmkg_datasets.errors import InputError, counted
from mmkg_datasets.graph import Graph
from mmkg_datasets.splits import Split, split_graph

log = logging.getLogger("mmkg")

_SECOND_STAGE_RATE = 0.6


def run(
    graph: Graph,
    options: Options,
    plugins: Plugins,
    earlier: Embeddings | None,
    out: Workshop | None,
    resume: bool,
    callback: Callback | None,
    team: Team,
) -> Embeddings:
    """With `out`, the model is saved there, and so is the progress towards it."""
    started, device = time.perf_counter(), find_device(options.device)
    warm = WarmStart(earlier, graph, options) if earlier else None
    checkpoints = Checkpoints(
        out.checkpoint if out else None, options, partial(fingerprint, graph, earlier), resume, team.leads
    )
    out = out if team.leads else None
    with threads(options.threads), torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(options.seed)
        blank, problem, readings, attributes = _prepare(graph, options, plugins, device, warm, team)
        session, options = Session(blank, problem, checkpoints, callback), blank.options
        place = f"{device}" + f", with {team.size} ranks" * (team.size > 1)
        log.info(f"Training {options.scorer} of dimension {options.dim} for {options.epochs:g} epochs on {place}")
        with deferred_signals() as session.signals:
            try:
                model, plain = _train(session, readings, warm)
            except Interrupted as stop:
                stop.model = _unfinished(stop.model, out)
                raise
            if not options.no_album:
                model.album = Album.of(model.entities, graph.side, model.views)
            if out:  # before it is measured
                publish(model, out)
        summary = [_row(plain, STRUCTURE, session.valid) | {"view": "triples alone", "weight": None}] if plain else []
        summary += [_row(model, view, session.valid) for view in ((*model.views, ALL) if readings else model.views)]
        model.attribute_classifier = classifier_for(model, attributes) if attributes else None
        model = with_evidence(model, session.valid)
        model.calibration = calibrate(model, model.predictor_for(ALL), graph.valid_negatives)
    log.info(table(summary))
    model.record |= {"views": summary, "total_seconds": time.perf_counter() - started}
    if out:
        publish(model, out)
    checkpoints.discard()
    return model


def _train(
    session: Session, readings: Mapping[str, Reading], warm: WarmStart | None
) -> tuple[Embeddings, Embeddings | None]:
    """The model and, if there is one beside it, that of the triples alone."""
    plain = None
    if warm:
        model = warm.train(session, readings)
    else:
        model, tables = _train_structure(session)
        if readings:
            plain, model = model, fuse(session, model, tables, readings)
    return completed(session, model, readings) if readings else model, plain


def _unfinished(model: Embeddings, out: Workshop | None) -> Embeddings:
    """Saved, but never in the place of a finished model."""
    record = {name: value for name, value in model.record.items() if name != "fusion"} | {"interrupted": True}
    model = replace(model, options=replace(model.options, views=tuple(model.views)), record=record)
    if out is None:
        return model
    if is_finished(out.target):
        save(model, place := out.target.with_name(f"{out.target.name}-interrupted"))
    else:
        publish(model, out)
        place = out.given
    log.warning(f"Stopped. The model so far is in {place}, and the same command goes on from here.")
    return model


def _train_structure(session: Session) -> tuple[Embeddings, Tables]:
    """As in their papers, projections start from vectors that were trained without them, which is far cheaper."""
    options, tables, rate = session.problem.options, None, session.problem.options.learning_rate
    if options.start_epochs:
        plainer = session.plainer()
        first = Stage(f"triples ({type(plainer.problem.scorer).__name__})", options.start_epochs, rate)
        tables, rate = plainer.train(first, plainer.problem.initial_tables())[1], rate * _SECOND_STAGE_RATE
    return session.train(Stage("triples", options.epochs, rate), session.problem.initial_tables(tables))


def _prepare(
    graph: Graph, options: Options, plugins: Plugins, device: torch.device, warm: WarmStart | None, team: Team
) -> tuple[Embeddings, Problem, Mapping[str, Reading], Attributes | None]:
    """Decide what is held out, and read the side information. All that can fail does so here, before any step."""
    kind = plugins.scorer(options.scorer)
    items, earlier = side_items(graph, options), warm.earlier if warm else None
    split = _split(graph, options, items, warm)
    types = Types(graph, split.train, options, earlier)
    if "types" in items:
        items["types"] = {label: items["types"][label] for label in sorted(items["types"].keys() - types.hidden)}
    attributes = Attributes(graph, options, earlier) if "attributes" in items or options.attribute_loss else None
    if attributes and "attributes" in items:
        items["attributes"] = attributes.shown
    if "text" in items:
        options = options.filled(text_encoder=default_text_encoder(list(items["text"].values())))
    triples = {part: torch.as_tensor(getattr(split, part), device=device) for part in ("train", "valid", "test")}
    labels = list(graph.entities), list(graph.relations), dict(graph.side.names)
    options = settle(options, kind, split.train, warm is not None, device)
    blank = Embeddings(options, kind, *labels, triples, torch.empty(0, device=device), {}, {})
    blank.types, blank.schema = dict(graph.side.types), types.schema
    check_memory(blank, len(items), team.size)
    problem = Problem(blank, types.strangers(triples["train"]), team, attributes.values if attributes else None)
    readings = read_views(
        items, blank, problem.in_train, earlier, plugins, attributes.values.bins if attributes else None
    )
    blank.options = replace(blank.options, views=(STRUCTURE, *readings))
    if types.hidden and blank.options.learns_types:
        log.info(f"Hid the types of {counted(len(types.hidden), 'entity')}, to measure typing on them.")
    blank.record = {
        "fingerprint": graph.fingerprint(),
        "triples": {part: len(rows) for part, rows in triples.items()},
        "learned_types": blank.options.learns_types or bool(earlier and earlier.record["learned_types"]),
        "hidden_types": types.hidden,
        "hidden_pairs": list(map(list, split.sentence_pairs)),
    }
    return blank, problem, readings, attributes


def _split(graph: Graph, options: Options, items: Mapping[str, Mapping[str, Any]], warm: WarmStart | None) -> Split:
    if options.hold_out_entities and not items:
        raise InputError("hold_out_entities needs a view besides structure, to embed those entities from.")
    split = split_graph(
        graph,
        seed=options.seed,
        triple_share=options.hold_out_triples,
        entity_share=options.hold_out_entities,
        embeddable=np.array([any(label in found for found in items.values()) for label in graph.entities]),
        hold_nothing=options.all,
        exclude_relations=options.exclude_relation,
        earlier=warm.split if warm else None,
    )
    for notice in [*graph.summary, *split.notices]:
        log.info(notice)
    return split


def _row(model: Embeddings, view: str, valid: Ranker) -> dict[str, Any]:
    ranks = valid.reciprocal_ranks(model.predictor(model.weights_for(view)))
    return {
        "view": view,
        "coverage": (model.present if view == ALL else model.views[view].has).float().mean().item(),
        "weight": None if view == ALL else model.weights[view] / sum(model.weights.values()),
        "valid_mrr": ranks.mean().item() if len(ranks) else None,
    }
