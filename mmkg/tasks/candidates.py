"""The candidate facts of an extraction, and the pairs that it may be fitted and measured on."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from mmkg.extraction.text_model import text_scores
from mmkg.model.embeddings import Embeddings
from mmkg.tasks.lookup import Lookup
from mmkg_datasets.errors import InputError, counted
from mmkg_datasets.graph import COLUMNS, Graph
from mmkg_datasets.sentences import NA, Pair, Sentence, Skipped, read_scores, read_sentences
from mmkg_datasets.splits import lot
from mmkg_datasets.tables import TableSource

log = logging.getLogger("mmkg")

Truth = dict[Pair, set[str]]
"""The relations of each pair; none for NA."""


class Candidates:
    """The sentences under the model's labels, and what the graph knows of their pairs."""

    def __init__(self, model: Embeddings, graph: Graph, scores: TableSource | None, more: TableSource | None) -> None:
        self._model, self._lookup = model, Lookup(model)
        self.skipped = {name: Skipped(name) for name in ("sentences", "scores")}
        parts = dict(graph.sentences.parts)
        if more is not None:
            parts["new"] = read_sentences(more, model.entity_ids, self.skipped["sentences"])
        self.scores = None if scores is None else self._read_scores(scores)
        ends = {self._label(end) for own in parts.values() for one in own for end in (one.head, one.tail)}
        ends |= set() if self.scores is None else {*self.scores["head"], *self.scores["tail"]}
        train, *others = (_linking(ends, model, own.cpu().numpy()) for own in (model.triples["train"], model.known))
        others += [_linking(ends, graph, own) for own in (graph.train, graph.valid, graph.test)]
        self._trained, self.known = {(head, tail) for head, _, tail in train}, _truth(chain(*others))
        degrees = model.triples["train"][:, ::2].flatten().bincount(minlength=len(model.entities))
        self.trained_entities = ends.intersection(model.labels_of(degrees > 0))
        self._parts = {part: self._labelled(part, own, graph) for part, own in parts.items()}
        self.wanted = {(one.head, one.tail) for one in self._parts.get("new", ())}
        if more is not None and not self.wanted:
            raise InputError(" ".join(["There is no usable sentence.", *self.skipped["sentences"].notices]))
        everything = [one for own in self._parts.values() for one in own]
        self.mentions = {one.head: one.head_mention for one in everything}
        self.mentions |= {one.tail: one.tail_mention for one in everything}
        if self.scores is not None:
            examples = {(one.head, one.tail): one.text for one in reversed(everything)}
            pairs = zip(self.scores["head"], self.scores["tail"], strict=True)
            self.scores["sentence"] = [examples.get(pair) for pair in pairs]

    def _read_scores(self, source: TableSource) -> pd.DataFrame:
        """Of several scores for one fact, the highest."""
        skipped, rows = self.skipped["scores"], []
        for head, relation, tail, score, line in read_scores(source, self._model.entity_ids, skipped):
            if (own := self._lookup.relation_label(relation)) is None:
                skipped.lines["a relation that the model lacks"].append(line)
            else:
                rows.append((self._label(head), own, self._label(tail), score))
        if not rows:
            raise InputError(" ".join(["There is no usable score.", *skipped.notices]))
        for notice in skipped.notices:
            log.warning(notice)
        found = pd.DataFrame(rows, columns=[*COLUMNS, "given"]).groupby(list(COLUMNS), as_index=False).max()
        is_probability = found["given"].between(0, 1).all()
        text = logit(found["given"].clip(1e-6, 1 - 1e-6)) if is_probability else found["given"]
        return found.assign(
            text=text,
            text_probability=found["given"] if is_probability else np.nan,
        )

    def held_out(self) -> tuple[Truth, Truth]:
        """The pairs to fit on and those to measure on. The model was trained on no link of theirs."""
        valid, test, train = (
            _truth(one[:3] for one in self._parts.get(part, ())) for part in ("valid", "test", "train")
        )
        hidden = {(head, tail) for head, tail in self._model.record.get("hidden_pairs", ())}
        valid = valid or {pair: own for pair, own in train.items() if pair in hidden}
        if (scored := self.scores) is not None:
            train = {pair: self.known.get(pair, set()) for pair in zip(scored["head"], scored["tail"], strict=True)}
            valid, test = (part if part.keys() & train.keys() else {} for part in (valid, test))
        if not valid:  # those that training happened to hold out, and as large a share of the pairs with no relation
            linked = [pair for pair, own in train.items() if own and pair not in test]
            share = np.mean([not self._is_trained(pair) for pair in linked] or [False])
            chosen = (pair for pair, own in train.items() if own or lot(pair, self._model.options.seed) < share)
            valid = {pair: train[pair] for pair in chosen if not self._is_trained(pair)}
        if seen := sum(map(self._is_trained, [*valid, *test])):
            log.warning(
                f"Neither fitted nor measured on {counted(seen, 'pair')} that the model has a training triple of."
            )
        valid = {pair: own for pair, own in valid.items() if pair not in test}
        valid, test = (
            {pair: own for pair, own in part.items() if not self._is_trained(pair)} for part in (valid, test)
        )
        return valid, test if any(test.values()) else {}

    def score_sentences(self, valid: Truth, test: Truth, text_encoder: str) -> pd.DataFrame:
        if "train" not in self._parts:
            raise InputError("Give sentences_train to learn from, or your own extractor's --scores.")
        held = valid.keys() | test.keys()
        train = [one for one in self._parts["train"] if (one.head, one.tail) not in held]
        if all(one.relation == NA for one in train):
            raise InputError("No training sentence has a relation of the model's, by its own label or by the graph.")
        asked = [one for part, own in self._parts.items() if part != "train" for one in own]
        asked += [one for one in self._parts["train"] if not asked or (one.head, one.tail) in held]
        log.info(f"Training the text model on {counted(len(train), 'sentence')}")
        rows = text_scores(train, asked, text_encoder, self._model.options, self._model.device)
        return rows.assign(text_probability=np.exp(rows["text_mean"]))

    def _is_trained(self, pair: Pair) -> bool:
        return pair in self._trained or pair[::-1] in self._trained

    def _label(self, text: str) -> str:
        return self._lookup.unambiguous(text) or text

    def _labelled(self, part: str, sentences: list[Sentence], graph: Graph) -> list[Sentence]:
        """Distant supervision: a sentence with no label has the relations that the graph has for its pair."""
        skipped, found = self.skipped["sentences"] if part == "new" else Skipped(f"sentences_{part}"), []
        for one in sentences:
            one = one._replace(head=self._label(one.head), tail=self._label(one.tail))
            if not one.relation or part == "new":
                found += [one._replace(relation=r) for r in sorted(self.known.get((one.head, one.tail), [NA]))]
            elif relation := NA if one.relation == NA else self._lookup.relation_label(one.relation):
                found.append(one._replace(relation=relation))
            else:
                skipped.lines["a relation that the model lacks"].append(one.line)
        for notice in skipped.notices:
            log.warning(notice)
        if part != "new":  # the graph has reported these
            skipped.lines.update(graph.sentences.skipped[part].lines)
            self.skipped[f"sentences_{part}"] = skipped
        return found


def _linking(ends: set[str], owner: Embeddings | Graph, triples: np.ndarray) -> list[tuple[str, str, str]]:
    """The triples between these entities, as labels."""
    entities, is_wanted = owner.entities, np.array([label in ends for label in owner.entities])
    rows = triples[is_wanted[triples[:, 0]] & is_wanted[triples[:, 2]]].tolist()
    return [(entities[head], owner.relations[relation], entities[tail]) for head, relation, tail in rows]


def _truth(triples: Iterable[Any]) -> Truth:
    found: Truth = defaultdict(set)
    for head, relation, tail in triples:
        found[head, tail] |= {relation} - {NA}
    return dict(found)
