"""Decide which triples are trained on and which are held out."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from mmkg_datasets.errors import InputError, counted, unknown_label
from mmkg_datasets.graph import Graph
from mmkg_datasets.sentences import Pair
from mmkg_datasets.triples import among, degrees, distinct, no_triples, positions

MOST_HELD_TRIPLES = 20_000  # enough for a steady MRR; more would only slow evaluation
TYPING_TEST_SHARE, MOST_TYPING_TEST_ENTITIES = 0.1, 2000
SENTENCE_PAIR_SHARE, MOST_SENTENCE_PAIRS = 0.2, 5000
ENTITY_DRAWS = 30  # rounds of replacing entities that turned out to be needed in train


@dataclass(frozen=True)
class Split:
    """Three disjoint, sorted [n, 3] arrays of (head, relation, tail) ids, and what was done to get them."""

    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray
    notices: list[str]
    sentence_pairs: list[Pair] = field(default_factory=list)
    """Pairs of `sentences_train` whose links were held out, for want of `sentences_valid`."""


def split_graph(
    graph: Graph,
    *,
    seed: int,
    triple_share: float = 0.05,
    entity_share: float = 0.0,
    embeddable: np.ndarray | None = None,
    hold_nothing: bool = False,
    exclude_relations: Sequence[str] = (),
    earlier: Split | None = None,
) -> Split:
    """Keep the graph's own valid and test sets, and draw from train what it lacks.

    `triple_share` of the triples go to a missing valid set, and as many to test if the graph has neither.
    `entity_share` of the training entities, chosen where the mask `embeddable` is true, leave with all their triples.
    Every other entity and every relation keeps a training triple.
    With the `earlier` split of a model that training starts from, nothing is drawn: what it held out stays so.
    """
    if not 0 <= triple_share < 0.5:
        raise InputError(f"The share of triples to hold out must be at least 0 and below 0.5, not {triple_share}.")
    if not 0 <= entity_share < 1:
        raise InputError(f"The share of entities to hold out must be at least 0 and below 1, not {entity_share}.")
    notices: list[str] = []
    train, valid, test = _without_relations(graph, exclude_relations, notices)
    if hold_nothing:
        notices.append("Held nothing out: every triple is trained on, so none is left to measure the model with.")
        return Split(distinct(train, valid, test), no_triples(), no_triples(), notices)
    valid = _without(valid, test, "valid", "test", notices)
    train = _without(train, np.concatenate([valid, test]), "train", "valid or test", notices)
    if not len(train):
        raise InputError("No triple is left to train on: all of them are also in valid or test.")
    if earlier is not None:
        split = _hold_pairs(_held_as_before(Split(train, valid, test, notices), earlier), graph, seed)
        return _without_learned(split, earlier)

    random = np.random.default_rng(seed % 2**64)
    has_valid, has_test = len(valid) > 0, len(test) > 0
    triples_each = min(math.ceil(triple_share * len(train)), MOST_HELD_TRIPLES)
    split = Split(train, valid, test, notices)
    if entity_share:
        present = degrees(train, len(graph.entities)) > 0
        eligible = present if embeddable is None else present & embeddable
        split = _hold_entities(split, eligible, math.ceil(entity_share * present.sum()), not has_test, random)
    if triples_each and not has_valid:
        split = _hold_triples(split, triples_each, not has_test, random)
    return _hold_pairs(split, graph, seed)


def typing_test_entities(graph: Graph, candidates: Iterable[str], seed: int) -> list[str]:
    """The entities on which typing is measured: the graph's own choice, or a share of the typed `candidates`."""
    if graph.typing_test:
        return list(graph.typing_test)
    typed = sorted((graph.typing_train or graph.side.types).keys() & set(candidates))
    count = min(int(TYPING_TEST_SHARE * len(typed)), MOST_TYPING_TEST_ENTITIES)
    return sorted(typed[place] for place in np.random.default_rng([seed, 1]).permutation(len(typed))[:count])


def _hold_pairs(split: Split, graph: Graph, seed: int) -> Split:
    """Extraction is fitted and measured on pairs that the model must know nothing of, so their links leave train."""
    pairs, drawn = graph.sentences.pairs, []
    if not pairs:
        return split

    def linking(part: str) -> np.ndarray:
        ends = positions([end for pair in pairs.get(part, ()) for end in pair], graph.entities).reshape(-1, 2)
        rows = np.insert(ends[(ends >= 0).all(1)], 1, 0, axis=1)
        return among(split.train * [1, 0, 1], np.concatenate([rows, rows[:, ::-1]]))

    if not pairs.get("valid") and pairs.get("train"):
        share = min(SENTENCE_PAIR_SHARE, MOST_SENTENCE_PAIRS / len(pairs["train"]))
        # A pair's lot follows from its labels, in either order, so a grown graph holds out the same ones.
        pairs["valid"] = [pair for pair in pairs["train"] if lot(pair, seed) < share]
        # As with triples, every entity and relation keeps one, so a pair that holds its last stays in training.
        leaving = split.train[gone := linking("valid") | linking("test")]
        staying = split.train[~gone]
        lost = ~np.isin(leaving[:, ::2], staying[:, ::2]).all(1) | ~np.isin(leaving[:, 1], staying[:, 1])
        needed = {frozenset(graph.entities[end] for end in ends) for ends in leaving[lost, ::2].tolist()}
        pairs["valid"] = drawn = [pair for pair in pairs["valid"] if frozenset(pair) not in needed]

    to_test = linking("test")
    to_valid = linking("valid") & ~to_test
    if (to_valid | to_test).all():
        raise InputError("No triple is left to train on: all of them link the pairs of held-out sentences.")
    notice = f"Held out the triples between the pairs of valid and test sentences: {_amounts(to_valid, to_test)}."
    return replace(_moved(split, to_valid, to_test, [notice] * bool((to_valid | to_test).any())), sentence_pairs=drawn)


def lot(pair: Pair, seed: int) -> float:
    """A number from 0 to 1 that is the same for both orders of the pair."""
    return int.from_bytes(hashlib.blake2b(repr((seed, *sorted(pair))).encode(), digest_size=8).digest()) / 2**64


def _held_as_before(split: Split, earlier: Split) -> Split:
    to_valid = among(split.train, earlier.valid) & (not len(split.valid))
    to_test = among(split.train, earlier.test) & (not len(split.test))
    held = [f"Held out what the earlier model did: {_amounts(to_valid, to_test)}."] * bool((to_valid | to_test).any())
    return _moved(split, to_valid, to_test, held)


def _without_learned(split: Split, earlier: Split) -> Split:
    valid, test = (among(part, earlier.train) for part in (split.valid, split.test))
    if seen := int(valid.sum() + test.sum()):
        split.notices.append(f"Moved to train {counted(seen, 'valid or test triple')} that the earlier model learned.")
    train = distinct(split.train, split.valid[valid], split.test[test])
    return replace(split, train=train, valid=split.valid[~valid], test=split.test[~test])


def _hold_entities(split: Split, eligible: np.ndarray, wanted: int, test_too: bool, random: Generator) -> Split:
    held = _draw_entities(split.train, eligible, wanted, random)
    to_test = _touching(split.train, held[: len(held) // 2 if test_too else 0])
    to_valid = _touching(split.train, held) & ~to_test
    notices = [f"Held out {counted(len(held), 'entity')} with all their triples: {_amounts(to_valid, to_test)}."]
    if len(held) < wanted:
        notices.append(
            f"That is fewer than the {wanted:,} asked for: the others have nothing to be embedded from, "
            "or hold the last training triple of another entity or of a relation."
        )
    if affected := int(_touching(split.test, held).sum()):
        notices.append(f"They are therefore new entities in {counted(affected, 'test triple')} of the graph's own.")
    return _moved(split, to_valid, to_test, notices)


def _hold_triples(split: Split, each: int, test_too: bool, random: Generator) -> Split:
    wanted = 2 * each if test_too else each
    drawn = _draw_triples(split.train, wanted, random)
    to_valid, to_test = np.zeros((2, len(split.train)), dtype=bool)
    middle = len(drawn) // 2 if test_too else len(drawn)
    to_valid[drawn[:middle]] = to_test[drawn[middle:]] = True
    notices = [f"Held out triples at random: {_amounts(to_valid, to_test)}."]
    if len(drawn) < wanted:
        notices.append(
            f"Only {len(drawn):,} of the {counted(wanted, 'triple')} wanted could be held out: the graph is so sparse "
            "that the others are needed to keep every entity and relation in training. Scores will say little."
        )
    return _moved(split, to_valid, to_test, notices)


def _amounts(to_valid: np.ndarray, to_test: np.ndarray) -> str:
    return f"{to_valid.sum():,} for validation" + (f" and {to_test.sum():,} for testing" if to_test.any() else "")


def _moved(split: Split, to_valid: np.ndarray, to_test: np.ndarray, notices: list[str]) -> Split:
    valid, test = distinct(split.valid, split.train[to_valid]), distinct(split.test, split.train[to_test])
    return Split(split.train[~(to_valid | to_test)], valid, test, split.notices + notices, split.sentence_pairs)


def _without_relations(graph: Graph, labels: Sequence[str], notices: list[str]) -> list[np.ndarray]:
    parts = [graph.train, graph.valid, graph.test]
    for label in sorted(set(labels)):
        if label not in graph.relations:
            raise unknown_label("relation", label, graph.relations)
        before = sum(map(len, parts))
        parts = [part[part[:, 1] != graph.relations.index(label)] for part in parts]
        notices.append(f"Excluded {label!r} with its {counted(before - sum(map(len, parts)), 'triple')}.")
    if not len(parts[0]):
        raise InputError("No triple is left to train on: every relation in train is excluded.")
    return parts


def _without(triples: np.ndarray, others: np.ndarray, part: str, other_part: str, notices: list[str]) -> np.ndarray:
    shared = among(triples, others)
    if shared.any():
        notices.append(f"Removed from {part} {counted(int(shared.sum()), 'triple')} also in {other_part}.")
    return triples[~shared] if shared.any() else triples


def _touching(triples: np.ndarray, entities: np.ndarray) -> np.ndarray:
    return np.isin(triples[:, 0], entities) | np.isin(triples[:, 2], entities)


def _first_rows(ids: np.ndarray) -> np.ndarray:
    """For each id in the [n, k] array `ids`, the first row that holds it."""
    first = np.full(ids.max(initial=0) + 1, len(ids))
    for column in ids.T:
        np.minimum.at(first, column, np.arange(len(ids)))
    return first[first < len(ids)]


def _draw_triples(train: np.ndarray, wanted: int, random: Generator) -> np.ndarray:
    """The rows of up to `wanted` triples that train can spare."""
    order = random.permutation(len(train))
    shuffled = train[order]
    # Each entity and relation keeps its first triple. Drawing from the far end is then uniform but for that need.
    spare = np.ones(len(train), dtype=bool)
    spare[_first_rows(shuffled[:, ::2])] = spare[_first_rows(shuffled[:, 1:2])] = False
    return random.permutation(order[spare][-wanted:])


def _draw_entities(train: np.ndarray, eligible: np.ndarray, wanted: int, random: Generator) -> np.ndarray:
    """Up to `wanted` entities, in random order, whose leaving takes nobody else's last triple."""
    queue, held = random.permutation(np.flatnonzero(eligible)), np.empty(0, dtype=np.int64)
    for _ in range(ENTITY_DRAWS):
        batch, queue = np.split(queue, [wanted - len(held)])
        if not len(batch):
            break
        leaving = _touching(train, batch)
        lost, kept = train[leaving], train[~leaving]
        # Whatever would be stranded gets one of its triples back, and so both ends of that triple stay.
        safe = degrees(kept, len(eligible)) > 0
        safe[batch] = True
        rescued = []
        for column, stranded in enumerate([~safe[lost[:, 0]], ~np.isin(lost[:, 1], kept[:, 1]), ~safe[lost[:, 2]]]):
            rescued.append(lost[stranded][_first_rows(lost[stranded][:, [column]])])
        batch = batch[~np.isin(batch, np.concatenate(rescued)[:, ::2])]
        train, held = train[~_touching(train, batch)], np.concatenate([held, batch])
    return random.permutation(held)
