"""Entity typing: fit a classifier, measure it on entities whose types training never saw, and predict with it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, compress
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mmkg.evaluation.typing import bag_of_words, fit_dense, type_rows, typing_metrics
from mmkg.model.classifier import TypeClassifier
from mmkg.model.embeddings import ALL, Embeddings
from mmkg.model.predictor import blocks_of
from mmkg.model.views import items_of
from mmkg.options import STRUCTURE
from mmkg.tasks.embed import covering
from mmkg.tasks.lookup import Lookup, check_top
from mmkg_datasets.errors import InputError, counted, examples, unknown_label
from mmkg_datasets.graph import Graph
from mmkg_datasets.hierarchy import COMMONPLACE, Membership, indicator, lineage, with_ancestors
from mmkg_datasets.leaks import relations_that_spell_types
from mmkg_datasets.splits import typing_test_entities
from mmkg_encoders.words import split_words

_SAMPLE = 5000

Labels = Mapping[str, Sequence[str]]
"""By entity, its types."""


def fit_types(
    model: Embeddings, graph: Graph, view: str, most: int, depth: int, top: int
) -> tuple[TypeClassifier, dict[str, Any]]:
    if not (graph.typing_train or graph.side.types):
        raise InputError("The graph has no types to learn from. Give a types table, or typing_train.")
    if most < 1 or depth < 0:
        raise InputError(f"The number of types must be at least 1 and the depth at least 0, not {most} and {depth}.")
    check_top(top)
    model, views = covering(model, graph), _views(model, view)
    train, test, new = (_cut(part, depth) for part in _split(model, graph))
    classes, classifier = _fitted(model, train, views, most)
    result = _measured(model, graph, classifier, classes, train, {"test": test, "zero_shot": new})
    rows = indicator([with_ancestors(train.get(label, ())) for label in model.entities], classes)
    spelled = relations_that_spell_types(model.triples["train"].cpu().numpy(), rows)
    typed = graph.side.types.keys() | graph.typing_train.keys() | graph.typing_test.keys()
    untyped = [label for label in model.labels_of(classifier.covers(model.views)) if label not in typed]
    return classifier, result["test"] | {
        "zero_shot": result["zero_shot"] if result["zero_shot"]["entities"] else None,
        "train_entities": len(train),
        "types": len(classes),
        "views": list(classifier.weights),
        "spelled_out_by": [model.relations[relation] for relation in spelled],
        "predictions": predict_types(model, classifier, untyped, top).to_dict("records"),
    }


def own_classifier(model: Embeddings) -> TypeClassifier:
    """Fitted on the types that the model holds, and not measured."""
    if not model.types:
        raise InputError("The model knows no types: its graph had none.")
    labels = [label for label in model.types if label in model.entity_ids]
    sample = {label: model.types[label] for label in labels[:: 1 + len(labels) // _SAMPLE]}
    return _fitted(model, sample, _views(model, ALL), 50)[1]


def _fitted(model: Embeddings, train: Labels, views: list[str], most: int) -> tuple[list[str], TypeClassifier]:
    classes, fitted = _classes(train, most)
    classifier, (ids, truth) = TypeClassifier(fitted, {}), _examples(model, train, fitted)
    for name in views:
        if (has := model.views[name].has[ids]).any():
            weights = fit_dense(model.views[name].vectors[ids[has]].cpu().numpy(), truth[has.cpu().numpy()])
            classifier.weights[name] = torch.tensor(weights, device=model.device)
    if not classifier.weights:
        raise InputError(f"No typed entity that is left for training has the view {' or '.join(views)}.")
    return classes, classifier


def predict_types(model: Embeddings, classifier: TypeClassifier, labels: Sequence[str], top: int) -> pd.DataFrame:
    """The `top` likeliest types of each entity, parents before their equally likely children."""
    check_top(top)
    lookup = Lookup(model)
    ids = lookup.entities(labels, classifier.covers(model.views), " or ".join(classifier.weights))
    best, places = (part[:, :top] for part in _probabilities(model, classifier, ids).sort(descending=True, stable=True))
    rows = {
        "entity": [model.entities[entity] for entity in ids.repeat_interleave(best.shape[1]).tolist()],
        "type": [classifier.types[place] for place in places.flatten().tolist()],
        "probability": best.flatten().tolist(),
    }
    return lookup.named(pd.DataFrame(rows))


def _probabilities(model: Embeddings, classifier: TypeClassifier, ids: Tensor) -> Tensor:
    blocks = blocks_of(ids, model.scorer.entity_width) or (ids,)
    return torch.cat([classifier.probabilities(model.views, block) for block in blocks])


def _views(model: Embeddings, view: str) -> list[str]:
    if view == "types":
        raise InputError("Types are never predicted from the type view, which holds the answer.")
    usable = [name for name in model.views if name != "types"]
    if view not in (ALL, *usable):
        raise unknown_label("view", view, [ALL, *usable])
    return usable if view == ALL else [view]


def _split(model: Embeddings, graph: Graph) -> tuple[Labels, Labels, Labels]:
    """The entities to learn from, those to measure on, and further ones to measure on that have no structure."""
    known, labels = set(model.labels_of(model.views[STRUCTURE].has)), graph.typing_train or graph.side.types
    hidden = model.record["hidden_types"]
    if graph.typing_test or not (hidden or model.record["learned_types"]):
        hidden = typing_test_entities(graph, known, model.options.seed)
    if seen := sorted(model.seen_types.intersection(hidden)):
        raise InputError(
            f"Training saw the types of {counted(len(seen), 'entity')} of typing_test ({examples(seen)}), so a score "
            "on them would be too good. Train with that table, which hides them, or leave it out here."
        )
    test = graph.typing_test or {label: labels[label] for label in hidden if label in labels}
    rest = {label: paths for label, paths in labels.items() if label not in test}
    new = {} if graph.typing_train else {label: paths for label, paths in rest.items() if label not in known}
    return {label: paths for label, paths in rest.items() if label not in new}, test, new


def _cut(labels: Labels, depth: int) -> Labels:
    return {label: sorted({lineage(p)[: depth or None][-1] for p in paths}) for label, paths in labels.items()}


def _classes(train: Labels, most: int) -> tuple[list[str], list[str]]:
    """The most frequent types that tell entities apart; and those with their ancestors, which are fitted too."""
    membership = Membership(train, list(train))
    telling = set(compress(membership.types, membership.telling))
    counts = Counter(path for path in chain.from_iterable(train.values()) if path in telling)
    if not (classes := sorted(counts, key=lambda path: (-counts[path], path))[:most]):
        raise InputError(f"No type is left to learn: each is on {COMMONPLACE:.0%} or more of the typed entities.")
    return classes, [path for path in with_ancestors(classes) if path in telling]


def _examples(model: Embeddings, labels: Labels, types: Sequence[str]) -> tuple[Tensor, np.ndarray]:
    ids = torch.tensor([model.entity_ids[label] for label in labels], dtype=torch.long, device=model.device)
    return ids, indicator([with_ancestors(paths) for paths in labels.values()], types).toarray() > 0


def _measured(
    model: Embeddings,
    graph: Graph,
    classifier: TypeClassifier,
    classes: list[str],
    train: Labels,
    parts: Mapping[str, Labels],
) -> dict[str, dict[str, Any]]:
    """For each part the metrics, and those of the baseline. An entity with none of the classes has no precision."""
    asked = {label: paths for part in parts.values() for label, paths in part.items()}
    ids, truth = _examples(model, asked, classes)
    found = _probabilities(model, classifier, ids).cpu().numpy()[:, [classifier.types.index(path) for path in classes]]
    texts, baseline = items_of("text", graph.side), None
    words = [[split_words(str(texts.get(label, ""))) for label in labels] for labels in (train, asked)]
    if any(words[0]) and asked:
        baseline = bag_of_words(words[0], _examples(model, train, classes)[1], words[1])
    unscored, results = ~classifier.covers(model.views)[ids].cpu().numpy(), {}
    for name, part in parts.items():
        rows = np.flatnonzero(np.array([label in part for label in asked], dtype=bool) & truth.any(1))
        results[name] = dict.fromkeys(("map", "micro_f1", "macro_f1", "bow")) | {
            "entities": len(rows),
            "unscored": int(unscored[rows].sum()),
            "per_type": type_rows(classes, truth[rows], found[rows]),
        }
        if len(rows):
            results[name] |= typing_metrics(truth[rows], found[rows])
            results[name]["bow"] = None if baseline is None else typing_metrics(truth[rows], baseline[rows])
    return results
