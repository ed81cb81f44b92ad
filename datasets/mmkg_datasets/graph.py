"""A knowledge graph: labelled triples as arrays of ids, with the side information of their entities."""

import hashlib
import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mmkg_datasets.attributes import read_attributes
from mmkg_datasets.errors import InputError, counted, examples
from mmkg_datasets.networks import is_network, read_network
from mmkg_datasets.schema import read_schema
from mmkg_datasets.sentences import SENTENCE_FILES, Sentences
from mmkg_datasets.side import KINDS, SideInformation, SideSource, read_types
from mmkg_datasets.sources import gather
from mmkg_datasets.tables import FilePath, TableSource, as_table
from mmkg_datasets.triples import among, distinct, no_triples, positions
from mmkg_datasets.writing import write_graph

COLUMNS = ("head", "relation", "tail")
TASK_FILES = ("valid_negatives", "test_negatives", "typing_train", "typing_test", "relation_types")
ATTRIBUTE_FILES = ("attributes", "attributes_test", "numeric_attributes")
LEAST_MATCH = 0.05  # a side file that matches less than this share was written for other labels


class Graph:
    """Triples and side information, from DataFrames, rows, mappings or files.

    `entities` and `relations` are sorted labels. `train`, `valid` and `test` are sorted [n, 3] arrays of distinct
    (head, relation, tail) positions in them, so the order of the input rows never matters.
    """

    def __init__(
        self,
        triples: TableSource,
        *,
        valid: TableSource | None = None,
        test: TableSource | None = None,
        names: SideSource = None,
        descriptions: SideSource = None,
        images: SideSource = None,
        features: SideSource = None,
        types: SideSource = None,
        relation_types: TableSource | None = None,
        typing_train: SideSource = None,
        typing_test: SideSource = None,
        valid_negatives: TableSource | None = None,
        test_negatives: TableSource | None = None,
        attributes: SideSource = None,
        attributes_test: TableSource | None = None,
        numeric_attributes: SideSource = None,
        sentences_train: TableSource | None = None,
        sentences_valid: TableSource | None = None,
        sentences_test: TableSource | None = None,
        columns: str | Sequence[str] | None = None,
    ) -> None:
        """`triples` may be a NetworkX graph. `columns` is the order of the triples' columns where no header says."""
        self.notices: list[str] = []
        if is_network(triples):
            found = read_network(triples, self.notices)
            own = {"names": names, "descriptions": descriptions, "images": images, "types": types}
            names, descriptions, images, types = (found.get(k) if given is None else given for k, given in own.items())
            triples = found["triples"]
        first = "triples" if valid is None and test is None else "train"
        sources = {first: triples, "valid": valid, "test": test}
        self._columns = _column_order(columns)
        tables = [self._triples(part, source) for part, source in sources.items()]
        is_ordered = bool(columns or tables[0].schema.metadata)
        if not len(tables[0]):
            raise InputError(f"{triples if isinstance(triples, str | Path) else 'The graph'} has no triples.")
        self.entities, entity_ids = _encode([table[column] for column in ("head", "tail") for table in tables])
        self.relations, relation_ids = _encode([table["relation"] for table in tables])
        del tables  # the text is most of the memory
        pa.default_memory_pool().release_unused()
        parts = [np.stack(ids, axis=1) for ids in zip(entity_ids[:3], relation_ids, entity_ids[3:], strict=True)]
        self.train, self.valid, self.test = (self._tidy(*named) for named in zip(sources, parts, strict=True))
        if not is_ordered:
            self._doubt_columns(first, parts[0])
        for part, held in (("valid", self.valid), ("test", self.test)):
            if sources[part] is not None and not len(held):
                self.notices.append(f"{part}: has no triples, so it counts as absent.")
            if len(held) and (leaked := int(among(held, self.train).sum())):
                self.notices.append(f"{part}: found {counted(leaked, 'triple')} also in train.")
        self.side = SideInformation(names, descriptions, images, features, types, attributes, numeric_attributes)
        self.notices += self.side.notices
        for kind in KINDS:
            setattr(self.side, kind, self._matched(kind, getattr(self.side, kind)))
        self.typing_train, self.typing_test = (
            self._matched(kind, read_types(source, kind, self.notices))
            for kind, source in (("typing_train", typing_train), ("typing_test", typing_test))
        )
        self.relation_types = self._matched("relation_types", read_schema(relation_types, self.notices), "relation")
        self.valid_negatives = self._negatives("valid_negatives", valid_negatives)
        self.test_negatives = self._negatives("test_negatives", test_negatives)
        self.attributes = dict(self.side.tables)
        """By file, a frame of entity, attribute and value. An entity that is in no triple keeps its own."""
        if attributes_test is not None:
            self.attributes["attributes_test"] = read_attributes(attributes_test, "attributes_test", self.notices)
        self.sentences = Sentences(sentences_train, sentences_valid, sentences_test, self.entities, self.notices)

    @classmethod
    def read(cls, path: FilePath, *, language: str | None = None, **given: Any) -> Graph:
        """Read a folder, one table of triples, or RDF with its texts in `language`. Keywords replace what is there."""
        notices: list[str] = []
        wanted = dict.fromkeys(("valid", "test", *KINDS, *TASK_FILES, *ATTRIBUTE_FILES, *SENTENCE_FILES)) | given
        graph = cls(**gather(Path(path).expanduser(), wanted, language, notices))
        graph.notices[:0] = notices
        return graph

    def save(self, folder: FilePath) -> None:
        """Write a new folder in mmkg's layout, with copies of the pictures."""
        write_graph(self, Path(folder))

    def fingerprint(self) -> str:
        """A hash of the labels and of each part's triples. Side information and row order do not change it."""
        parts = (self.train, self.valid, self.test)
        digest = hashlib.sha256(json.dumps([self.entities, self.relations, [len(part) for part in parts]]).encode())
        for part in parts:
            digest.update(np.ascontiguousarray(part, dtype="<i8").data)
        return digest.hexdigest()

    def labelled(self, triples: np.ndarray) -> pd.DataFrame:
        """An [n, 3] array of ids as a frame of labels."""
        heads, relations, tails = np.asarray(triples, dtype=np.int64).reshape(-1, 3).T
        entities = pd.Index(self.entities)
        columns = (entities[heads], pd.Index(self.relations)[relations], entities[tails])
        return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))

    @property
    def summary(self) -> list[str]:
        """What was found, and what was left out and why."""
        return [repr(self).strip("<>"), *self.notices]

    def __repr__(self) -> str:
        sizes = [len(self.train), len(self.valid), len(self.test)]
        shape = f"{counted(len(self.entities), 'entity')}, {counted(len(self.relations), 'relation')}, "
        shape += counted(sum(sizes), "triple")
        if any(sizes[1:]):
            shape += " ({:,} train, {:,} valid, {:,} test)".format(*sizes)
        coverage = [f"{kind} for {len(values):,}" for kind in KINDS if (values := getattr(self.side, kind))]
        sizes = [len(self.side.attributes), sum(map(len, self.sentences.parts.values()))]
        coverage += [f"attributes for {sizes[0]:,}"] * bool(sizes[0]) + [counted(sizes[1], "sentence")] * bool(sizes[1])
        return f"<Graph: {'; '.join([shape, *coverage])}>"

    def _triples(self, part: str, source: TableSource | None) -> pa.Table:
        return as_table(() if source is None else source, self._columns, part, self.notices)

    def _tidy(self, part: str, rows: np.ndarray) -> np.ndarray:
        triples = distinct(rows)
        if repeats := len(rows) - len(triples):
            self.notices.append(f"{part}: dropped {counted(repeats, 'repeated triple')}.")
        return triples

    def _doubt_columns(self, part: str, rows: np.ndarray) -> None:
        """Point out the two mistakes that only the labels reveal. `rows` are in the order given."""
        head, relation, tail = rows[0]
        alone = (rows[:, 1] == relation).sum() == 1 and np.isin(rows[:, ::2], [head, tail]).sum() == 2
        if alone and len(rows) > 1:
            first = examples([self.entities[head], self.relations[relation], self.entities[tail]])
            self.notices.append(f"{part}: read {first} as a triple. If it is a header, make it head, relation, tail.")
        used_as_both = len(set(self.relations).intersection(self.entities))
        if used_as_both and len(self.relations) > np.count_nonzero(np.bincount(rows[:, 2])):
            raise InputError(
                f"{part}: the relations ({examples(self.relations)}) look like entities. Add a header, or give the "
                "order of the columns: --columns head,tail,relation or --columns head,relation,tail."
            )

    def _matched[Value](self, kind: str, values: dict[str, Value], noun: str = "entity") -> dict[str, Value]:
        """Keep what is about this graph's entities (or relations), and report the rest."""
        own = self.entities if noun == "entity" else self.relations
        known: Collection[str] = set(own) if values else ()
        kept = {label: value for label, value in values.items() if label in known}
        strangers = [label for label in values if label not in known]
        if len(kept) < LEAST_MATCH * min(len(values), len(known)):
            raise InputError(
                f"{kind}: the graph has {len(kept):,} of the {counted(len(values), noun)} given. "
                f"They have labels such as {examples(strangers)}, but the triples use {examples(own)}."
            )
        if strangers:
            self.notices.append(
                f"{kind}: left out {counted(len(strangers), noun)} in no triple ({examples(strangers)})."
            )
        return kept

    def _negatives(self, part: str, source: TableSource | None) -> np.ndarray:
        if source is None:
            return no_triples()
        table, labels = self._triples(part, source), (self.entities, self.relations, self.entities)
        ids = np.stack([positions(table[c].to_pylist(), own) for c, own in zip(COLUMNS, labels, strict=True)], 1)
        if strangers := int((ids < 0).any(1).sum()):
            self.notices.append(f"{part}: left out {counted(strangers, 'triple')} with a label that the graph lacks.")
        triples = self._tidy(part, ids[(ids >= 0).all(1)])
        if (is_true := among(triples, np.concatenate([self.train, self.valid, self.test]))).any():
            self.notices.append(f"{part}: the graph has {counted(int(is_true.sum()), 'triple')} of these as true.")
        return triples


def _column_order(columns: str | Sequence[str] | None) -> Sequence[str]:
    order = [name.strip().lower() for name in (columns.split(",") if isinstance(columns, str) else columns or COLUMNS)]
    if sorted(order) != sorted(COLUMNS):
        raise InputError(f"columns must be head, relation and tail in some order, not {columns!r}.")
    return order


def _encode(columns: list[pa.ChunkedArray]) -> tuple[list[str], list[np.ndarray]]:
    """The sorted labels of all the columns, and each column as positions among them."""
    chunks = [chunk for column in columns for chunk in column.chunks]
    encoded = pa.chunked_array(chunks, pa.string()).dictionary_encode().combine_chunks()
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    places = np.empty(len(order), dtype=np.int32)
    places[order] = np.arange(len(order))
    ends = np.cumsum([len(column) for column in columns])
    return encoded.dictionary.take(order).to_pylist(), np.split(places[encoded.indices.to_numpy()], ends[:-1])
