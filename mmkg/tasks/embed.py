"""Vectors for entities that training never saw, from whatever is known of them."""

import logging
from dataclasses import replace
from itertools import compress

import torch

from mmkg.model.album import Album
from mmkg.model.embeddings import Embeddings
from mmkg.model.sides import COLUMN, Side
from mmkg.model.views import View, items_of
from mmkg.options import STRUCTURE, VIEWS
from mmkg.tasks.lookup import Lookup
from mmkg.training.fold_in import fold_in
from mmkg_datasets.errors import InputError, counted, examples
from mmkg_datasets.graph import Graph
from mmkg_datasets.newcomers import Newcomers
from mmkg_datasets.side import SideInformation

log = logging.getLogger("mmkg")

Link = tuple[str, str, str]


def embed(model: Embeddings, given: Newcomers) -> Embeddings:
    """A model of the new entities alone. At least one of them has a vector, and the others are reported."""
    new = _embedded(model, given.side, _links(model, given))
    if unusable := new.labels_of(~new.present):
        if not new.present.any():
            raise InputError(f"Cannot embed {_unusable(unusable)}.")
        log.warning(f"Left out {_unusable(unusable)}.")
    return new


def add(model: Embeddings, given: Newcomers) -> Embeddings:
    """The model with the new entities and their links: all of them, or an error."""
    if taken := sorted(set(model.labels_of(model.present)).intersection(given.side.labels)):
        raise InputError(
            f"The model already has {counted(len(taken), 'entity')} of these: {examples(taken)}. "
            "To change what it knows of them, train on the whole graph with --from."
        )
    links = _links(model, given)
    new = _embedded(model, given.side, links)
    if unusable := new.labels_of(~new.present):
        raise InputError(f"Cannot add {_unusable(unusable)}.")
    if not model.options.no_album:
        new.album = Album.of(new.entities, given.side, new.views)
    grown = model.joined(new)
    ids = [(grown.entity_ids[head], grown.relation_ids[r], grown.entity_ids[tail]) for head, r, tail in links]
    train = model.triples["train"]
    train = torch.cat([train, train.new_tensor(ids).view(-1, 3)])
    return replace(grown, triples=model.triples | {"train": train}, record=dict(model.record))


def covering(model: Embeddings, graph: Graph) -> Embeddings:
    """The model with every label of the graph: new entities embedded where they can be, new relations untrained."""
    has_vector = dict(zip(model.entities, model.present.tolist(), strict=True))
    if lacking := [label for label in graph.entities if not has_vector.get(label)]:
        model = model.joined(model.encode(lacking, graph.side))
    new = [label for label in graph.relations if label not in model.relation_ids]
    directions = model.relation_vectors.unflatten(0, (-1, len(model.relations)))
    vectors = torch.nn.functional.pad(directions, (0, 0, 0, len(new))).flatten(0, 1)
    return replace(model, relations=model.relations + new, relation_vectors=vectors)


def _unusable(labels: list[str]) -> str:
    lacking = "no known word, type or attribute, no readable picture, no features and no link to a known entity"
    return f"{counted(len(labels), 'entity')} with {lacking}: {examples(labels)}"


def _links(model: Embeddings, given: Newcomers) -> list[Link]:
    """The links that have a new end, with labels in place of names."""
    lookup, described, known = Lookup(model), set(given.side.labels), set(model.labels_of(model.present))
    lookup.relations({relation for _, relation, _ in given.links}, model.trained_relations)

    def label(end: str) -> str:
        return end if end in described else lookup.label(end) or end

    links = {(label(head), relation, label(tail)) for head, relation, tail in given.links}
    old = {link for link in links if link[0] in known and link[2] in known}
    if old:
        log.warning(f"Left out {counted(len(old), 'link')} between known entities, which only training can learn.")
    return sorted(links - old)


def _embedded(model: Embeddings, side: SideInformation, links: list[Link]) -> Embeddings:
    given = [view for view in VIEWS if view != STRUCTURE and items_of(view, side)]
    if not given and not links:
        raise InputError(
            "There is nothing to embed. Give descriptions, names, images, types, attributes, features or links."
        )
    if untrained := [view for view in given if view not in model.views]:
        message = f"The model has no {' or '.join(untrained)} view: it was trained on {', '.join(model.views)}."
        if untrained == given and not links:
            raise InputError(message)
        log.warning(message)
    if fitted := model.attribute_classifier:
        unused = sorted(
            {f"{a}={v}" for row in side.attributes.values() for a, v in row if not fitted.values.ids([(a, v)])}
        )
        if unused:
            log.warning(f"Training saw no such attribute value, or a number was due: {examples(unused)}.")
    for notice in side.notices:
        log.info(notice)
    known = set(model.labels_of(model.present))
    new = model.encode(sorted({*side.labels, *(end for link in links for end in link[::2] if end not in known)}), side)
    if anchored := [link for link in links if link[0] in known or link[2] in known]:
        new.views[STRUCTURE] = _structure(model, new, anchored, known)
    if broken := new.labels_of(~new.blend(new.weights).vectors.isfinite().all(1)):
        raise InputError(f"The features of {examples(broken)} are far larger than any that the model was trained on.")
    return new


def _structure(model: Embeddings, new: Embeddings, links: list[Link], known: set[str]) -> View:
    ids = new.entity_ids | {end: model.entity_ids[end] for link in links for end in link[::2] if end in known}
    by_side: dict[Side, torch.Tensor] = {}
    has = torch.zeros_like(new.present)
    for side in ("head", "tail"):
        chosen = compress(links, [link[COLUMN[side]] in known for link in links])
        rows = [(ids[head], model.relation_ids[relation], ids[tail]) for head, relation, tail in chosen]
        by_side[side] = model.triples["train"].new_tensor(rows).view(-1, 3)
        has[by_side[side][:, 2 - COLUMN[side]]] = True
    return View(fold_in(model.predictor(model.weights), new.blend(new.weights), by_side) * has[:, None], has)
