"""A trained model as users see it. Each method is a few lines over a task."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from mmkg.extras import need
from mmkg.model import storage
from mmkg.model.embeddings import ALL, Embeddings
from mmkg.model.sides import COLUMN
from mmkg.options import Options
from mmkg.runtime import threads
from mmkg.tasks.attributes import predict_attribute
from mmkg.tasks.browse import Browser, worth_showing
from mmkg.tasks.check import check, own_triples
from mmkg.tasks.embed import add, embed
from mmkg.tasks.export import SearchSpace, Vectors, export, search_space
from mmkg.tasks.inline import BLANKS, NEW_ENTITY, NewEntity, with_new_entity
from mmkg.tasks.lookup import Lookup
from mmkg.tasks.predict import Answerer, Limits, Query
from mmkg.tasks.similar import similar
from mmkg.tasks.types import fit_types, own_classifier, predict_types
from mmkg.text import records
from mmkg_datasets.errors import InputError, counted, examples, unknown_label
from mmkg_datasets.graph import Graph
from mmkg_datasets.newcomers import Newcomers, NewData
from mmkg_datasets.outputs import check_facts_file, check_file, replacing, write_facts
from mmkg_datasets.tables import FilePath, TableSource, as_table, read_table

if TYPE_CHECKING:
    from gensim.models import KeyedVectors

    from mmkg.tasks.explain import Explainer

log = logging.getLogger("mmkg")

_LIKELIEST_ERRORS = 20


class Model:
    """Trained embeddings. Entities go in by label, or by name where that is unambiguous.

    A `view` is `all` (the views, weighted on valid), one view such as `structure` or `text`, or `partial`
    (structure, and the other views only for entities that lack it).

    `predict`, `similar` and `predict_types` take one new entity as any of `description`, `images`, `has_types`,
    `has_attributes` and `links` (triples with `?` in its place). `embed` and `add` take many, as a folder or as any
    of `names`, `descriptions`, `images`, `types`, `attributes`, `numeric_attributes`, `features` and `links`.
    """

    def __init__(self, embeddings: Embeddings) -> None:
        self._embeddings, self._lookup = embeddings, Lookup(embeddings)
        self._answerer = cache(partial(Answerer, embeddings))
        self._browser = Browser(embeddings)

    def __reduce__(self) -> tuple[type, tuple[Embeddings]]:
        return Model, (replace(self._embeddings),)  # without what is cached

    def __sklearn_clone__(self) -> Model:
        return self  # fitting a pipeline changes no model

    def __len__(self) -> int:
        return int(self._embeddings.present.sum())

    def __contains__(self, entity: str) -> bool:
        label = self._lookup.unambiguous(entity)
        return label is not None and any(
            v.has[self._embeddings.entity_ids[label]] for v in self._embeddings.views.values()
        )

    @property
    def entities(self) -> list[str]:
        """The labels that have a vector."""
        return self._embeddings.labels_of(self._embeddings.present)

    @property
    def relations(self) -> list[str]:
        return list(self._embeddings.relations)

    @property
    def options(self) -> Options:
        """The options of the run, with those that the effort chose."""
        return self._embeddings.options

    @property
    def record(self) -> dict[str, Any]:
        """How training went: `seconds`, `total_seconds`, `history`, and the table of `views`."""
        return self._embeddings.record

    def triples(self, part: str = "train") -> pd.DataFrame:
        """The triples that were trained on, or those held out as `valid` or `test`."""
        model = self._embeddings
        if part not in model.triples:
            raise unknown_label("part", part, model.triples)
        return self._lookup.labelled(model.triples[part])

    def evaluate(
        self,
        graph: Graph | FilePath,
        *,
        view: str = ALL,
        split: str = "test",
        type_constraint: bool = False,
        only: str | None = None,
    ) -> dict[str, Any]:
        """Rank and classify the graph's test triples or, if it has none, those that training held out of it.

        `only` saves time by limiting it to `entity`, `relation`, `classification` or `attribute`.
        """
        from mmkg.tasks.evaluate import evaluate

        with threads():
            return evaluate(self._embeddings, as_graph(graph), view, split, type_constraint, only)

    def predict(
        self,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        *,
        queries: TableSource | None = None,
        attribute: str | None = None,
        top: int = 10,
        candidates: FilePath | Iterable[str] | None = None,
        type: str | None = None,
        type_constraint: bool = False,
        include_known: bool = False,
        view: str = ALL,
        explain: bool = False,
        **new: Unpack[NewEntity],
    ) -> pd.DataFrame:
        """Given two of head, relation and tail, the best choices for the third that are not known already.

        A new entity takes the place of the head. `queries` is a table of many queries, each with one cell empty or
        `?`. `candidates` (a list or a file of labels) and `type` limit the answers. With `type_constraint`, those
        of the types that the relation expects come first. `explain` adds the column `evidence`. With `attribute`,
        the answers are the head's likeliest values of that.
        """
        grown = with_new_entity(self._embeddings, new)
        if queries is not None and (grown or (head, relation, tail) != (None, None, None)):
            raise InputError("Give either a table of queries or one query, not both.")
        if grown and head is not None:
            raise InputError("A new entity takes the place of the head. Give one or the other.")
        if attribute is not None:
            others = relation, tail, queries, candidates, type, type_constraint or explain or view != ALL or None
            if any(one is not None for one in others) or (head is None and not grown):
                raise InputError("An attribute is asked of a head or a new entity, with only top and include_known.")
            return predict_attribute(grown or self._embeddings, head or NEW_ENTITY, attribute, top, include_known)
        evidence = self._explainer_of(grown).explain if explain else None
        answerer = Answerer(grown, view, type_constraint) if grown else self._answerer(view, type_constraint)
        limits = Limits(top, None if candidates is None else _labels(candidates), type, include_known)
        if queries is not None:
            return answerer.answer(_rows(queries, "queries", BLANKS), limits, evidence)
        return answerer.answer([(NEW_ENTITY if grown else head, relation, tail)], limits, evidence).drop(
            columns="query"
        )

    def score(self, triples: TableSource, *, view: str = ALL) -> np.ndarray:
        """A score for each triple of a table, in its order. Higher is more plausible."""
        answerer = self._answerer(view, False)
        return answerer.predictor.score(answerer.ids(_rows(triples, "triples"))).cpu().numpy()

    def check(
        self,
        triples: TableSource | Graph | None = None,
        *,
        top: int | None = None,
        false_share: float = 0.5,
        explain: bool = False,
    ) -> pd.DataFrame:
        """The probability of each triple of a table, if `false_share` of such triples are false.

        With `top`, or for a whole graph (by default the model's own), only the likeliest errors.
        """
        answerer = self._answerer(ALL, False)
        if isinstance(triples, str | os.PathLike) and Path(triples).expanduser().is_dir():
            triples = Graph.read(triples)
        if triples is None or isinstance(triples, Graph):
            ids = own_triples(self._embeddings, answerer.predictor, triples)
            top = _LIKELIEST_ERRORS if top is None else top
        else:
            ids = answerer.ids(_rows(triples, "triples"))
        return check(
            self._embeddings, answerer.predictor, ids, top, false_share, self._explainer.explain if explain else None
        )

    def rules(
        self, relation: str | None = None, *, top: int = 20, min_confidence: float = 0.0, min_support: int = 2
    ) -> pd.DataFrame:
        """The most trusted rules among the training triples, of one relation or of all."""
        return self._explainer.rules(relation, top, min_confidence, min_support)

    def extract(
        self,
        graph: Graph | FilePath,
        *,
        scores: TableSource | None = None,
        sentences: TableSource | None = None,
        fusion: str = "learned",
        text_encoder: str = "sm2r",
        min_probability: float = 0.5,
    ) -> dict[str, Any]:
        """New `facts` from the graph's sentences, from further `sentences`, or from your extractor's `scores`.

        The other keys measure the text alone, the graph alone and their `fusion`: `learned`, `sum` or `bonus`.
        """
        from mmkg.tasks.extract import extract

        with threads():
            return extract(self._embeddings, as_graph(graph), scores, sentences, fusion, text_encoder, min_probability)

    def similar(
        self,
        entity: str | None = None,
        *,
        plus: str | Sequence[str] = (),
        minus: str | Sequence[str] = (),
        top: int = 10,
        type: str | None = None,
        view: str = ALL,
        **new: Unpack[NewEntity],
    ) -> pd.DataFrame:
        """The nearest entities by cosine: to a known or a new one, `plus` and `minus` others."""
        grown = with_new_entity(self._embeddings, new)
        added = [one for one in (entity, NEW_ENTITY if grown else None) if one is not None] + _listed(plus)
        return similar(grown or self._embeddings, added, _listed(minus), top, view, type)

    def vectors(self, entities: str | Iterable[str] | None = None, *, view: str = ALL) -> np.ndarray:
        """[entity, width] for these entities, or for all of `entities`. Each must have the view."""
        chosen, labels = self._embeddings.view(view), self.entities if entities is None else _listed(entities)
        return chosen.vectors[self._lookup.entities(labels, chosen.has, view)].cpu().numpy()

    def embed(self, folder: FilePath | None = None, *, view: str = ALL, **given: Unpack[NewData]) -> pd.DataFrame:
        """Vectors of new entities, without training: a row for each, indexed by label."""
        new = embed(self._embeddings, Newcomers.read(folder, **given))
        if old := sorted(set(self.entities).intersection(new.entities)):
            log.warning(f"The model already has {counted(len(old), 'entity')}, embedded here as new: {examples(old)}.")
        blend = new.view(view)
        return pd.DataFrame(blend.vectors[blend.has].cpu().numpy(), pd.Index(new.labels_of(blend.has), name="entity"))

    def add(self, folder: FilePath | None = None, **given: Unpack[NewData]) -> Model:
        """A model that has the new entities too, as queries and as candidates. No old vector changes."""
        return Model(add(self._embeddings, Newcomers.read(folder, **given)))

    def types(
        self, graph: Graph | FilePath, *, view: str = ALL, most_frequent: int = 50, depth: int = 0, top: int = 3
    ) -> dict[str, Any]:
        """Learn the graph's `most_frequent` types, cut to `depth` levels, and keep the classifier in this model.

        Returns its scores on entities whose types training never saw, and the `top` types of each untyped entity.
        """
        classifier, result = fit_types(self._embeddings, as_graph(graph), view, most_frequent, depth, top)
        self._embeddings.classifier = classifier
        self.record["typing"] = result["map"] and {key: result[key] for key in ("map", "per_type")}
        return result

    def predict_types(
        self, entities: str | Iterable[str] = (), *, top: int = 3, **new: Unpack[NewEntity]
    ) -> pd.DataFrame:
        """The likeliest types of known entities, or of a new one, by the classifier that `types` fitted."""
        if (classifier := self._embeddings.classifier) is None:
            raise InputError("The model has no type classifier yet. Fit one with `mmkg types MODEL GRAPH`.")
        grown = with_new_entity(self._embeddings, new)
        if not (labels := _listed(entities) + [NEW_ENTITY] * bool(grown)):
            raise InputError("Give an entity, or describe a new one.")
        return predict_types(grown or self._embeddings, classifier, labels, top)

    def with_type_classifier(self) -> Model:
        """Itself if `types` has been run. Or else its like, with a classifier fitted on the types that it holds."""
        return self if self._embeddings.classifier else self._self_taught

    def search(self, text: str, *, top: int = 10) -> pd.DataFrame:
        """The entities whose name or label holds the text, in any case."""
        return self._browser.search(text, top)

    def describe(self, entity: str | None = None, **new: Unpack[NewEntity]) -> dict[str, Any]:
        """The explorer's page on a known or a new entity: what is held of it, `neighbours` and `predictions`."""
        grown = with_new_entity(self._embeddings, new)
        if (entity is None) == (grown is None):
            raise InputError("Give an entity, or describe a new one.")
        own = Model(grown) if grown else self
        found = own._browser.describe(NEW_ENTITY if entity is None else entity)
        neighbours, likely_types = own.similar(label := found["entity"], top=12), []
        queries = self._browser.open_queries(own._embeddings, label, neighbours["entity"].tolist()[:8])
        rows = own._answerer(ALL, False).answer(
            queries, Limits(2, None, None, False), self._explainer_of(grown).explain
        )
        if not found["types"]:
            with suppress(InputError):  # the graph has no types, or none that tell entities apart
                classifier = self.with_type_classifier()._embeddings.classifier
                assert classifier
                likely_types = records(predict_types(own._embeddings, classifier, [label], 4))
        return found | {
            "neighbours": records(neighbours),
            "predictions": records(worth_showing(rows)),
            "likely_types": likely_types,
        }

    def thumbnails(self, entity: str) -> list[bytes]:
        """As JPEG."""
        number = int(self._lookup.entities([entity], self._embeddings.present, ALL))
        return [picture.jpeg for picture in self._embeddings.album.pictures(number)]

    def keyed_vectors(self, *, view: str = ALL) -> KeyedVectors:
        """gensim's object, with the labels as they are."""
        return Vectors.of(self._embeddings, view).keyed()

    def search_space(self, queries: TableSource, *, view: str = ALL) -> SearchSpace:
        """`labels`, `vectors`, `queries` and `metric`, with which a vector index gives the answers of `predict`."""
        return search_space(self._embeddings, self._answerer(view, False), _rows(queries, "queries", BLANKS))

    def export(
        self,
        out: FilePath,
        *,
        format: str | None = None,
        view: str = ALL,
        queries: TableSource | None = None,
        top: int = 10,
    ) -> dict[str, Any]:
        """Write the vectors. With `queries`, write their `search_space` to .npz, or else their `top` answers."""
        out = Path(out).expanduser()
        if queries is None:
            return export(self._embeddings, out, format, view)
        if format is not None:
            raise InputError("With queries, the file's suffix alone gives the format.")
        if out.suffix.lower() == ".npz":
            check_file(out, [".npz"])
            space = self.search_space(queries, view=view)
            with replacing(out) as new, new.open("wb") as file:
                np.savez(file, **space._asdict())
            return {
                "out": str(out),
                "entities": len(space.labels),
                "queries": len(space.queries),
                "metric": space.metric,
            }
        check_facts_file(out, [queries])
        write_facts(facts := self.predict(queries=queries, top=top, view=view), out)
        return {"out": str(out), "facts": len(facts)}

    def report(
        self,
        graph: Graph | FilePath,
        *,
        out: FilePath,
        compare: Mapping[str, Model] | None = None,
        name: str = "model",
        title: str = "Report",
        scores: TableSource | None = None,
    ) -> dict[str, Any]:
        """One HTML file about this model, and others to `compare`. With `scores` or test sentences, it extracts."""
        need("report")
        from mmkg.report.page import write_report

        check_file(Path(out), [".html", ".htm"])
        if name in (compare or {}):
            raise InputError(f"Two models are named {name!r}. Give this one another name.")
        models, graph = {name: self, **(compare or {})}, as_graph(graph)
        extracts = scores is not None or {"train", "test"} <= graph.sentences.parts.keys()
        measured = {}
        for key, model in models.items() if extracts else ():
            with suppress(InputError) if scores is None else nullcontext():  # nobody asked for the sentences
                if (result := model.extract(graph, scores=scores))["auc"]:
                    measured[key] = result
        with threads():
            return write_report(
                {key: one._embeddings for key, one in models.items()}, graph, measured, title, Path(out)
            )

    def save(self, folder: FilePath) -> None:
        """Write a folder that `load` opens. It replaces an older model, and never anything else."""
        storage.save(self._embeddings, Path(folder))

    @cached_property
    def _self_taught(self) -> Model:
        return Model(replace(self._embeddings, classifier=own_classifier(self._embeddings)))

    @cached_property
    def _explainer(self) -> Explainer:
        from mmkg.tasks.explain import Explainer

        return Explainer(self._embeddings)

    def _explainer_of(self, grown: Embeddings | None) -> Explainer:
        return self._explainer.of_grown(grown) if grown else self._explainer

    def __repr__(self) -> str:
        sizes = f"{counted(len(self), 'entity')}, {counted(len(self.relations), 'relation')}"
        return (
            f"<Model: {self.options.scorer} of dimension {self.options.dim}; {sizes}; {', '.join(self.options.views)}>"
        )


def as_graph(graph: Graph | FilePath) -> Graph:
    return Graph.read(graph) if isinstance(graph, str | os.PathLike) else graph


def _listed(labels: str | Iterable[str]) -> list[str]:
    return [labels] if isinstance(labels, str) else list(labels)


def _labels(source: FilePath | Iterable[str]) -> list[str]:
    if isinstance(source, str | os.PathLike):
        return read_table(source, ["entity"])["entity"].to_pylist()
    return list(source)


def _rows(source: TableSource, what: str, blanks: Sequence[str | None] = ()) -> list[Query]:
    notices: list[str] = []
    cells = as_table(source, list(COLUMN), what, notices, may_be_empty=list(COLUMN) if blanks else ())
    for notice in notices:
        log.info(notice)
    return [[None if cell in blanks else cell for cell in row.values()] for row in cells.to_pylist()]
