"""A model's vectors in the forms that other tools read."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote

import numpy as np
import pandas as pd
import torch

from mmkg.model.embeddings import Embeddings
from mmkg.model.sides import Side
from mmkg.scoring.compare import L1, L2, Dot
from mmkg.tasks.predict import Answerer, Query
from mmkg_datasets.errors import InputError, counted, examples, unknown_label
from mmkg_datasets.outputs import as_text_cell, check_file, replacing
from mmkg_encoders.word_vectors import need_gensim

if TYPE_CHECKING:
    from gensim.models import KeyedVectors

log = logging.getLogger("mmkg")

_SUFFIXES = {".txt": "word2vec", ".vec": "word2vec", ".bin": "word2vec-binary", ".npz": "npz", ".parquet": "parquet"}
_METRICS = {Dot: "inner_product", L2: "l2", L1: "l1"}


class SearchSpace(NamedTuple):
    """Under `metric`, the `vectors` nearest to each of `queries` are the model's best answers to it."""

    labels: list[str]
    vectors: np.ndarray
    queries: np.ndarray
    metric: str


class Vectors(NamedTuple):
    model: Embeddings
    labels: list[str]
    numbers: np.ndarray

    @classmethod
    def of(cls, model: Embeddings, view: str) -> Vectors:
        """Those of the entities that have the view."""
        chosen = model.view(view)
        return cls(model, model.labels_of(chosen.has), chosen.vectors[chosen.has].cpu().numpy())

    def keyed(self) -> KeyedVectors:
        need_gensim("keyed_vectors")
        from gensim.models import KeyedVectors

        keyed = KeyedVectors(self.numbers.shape[1])
        keyed.vectors, keyed.index_to_key = self.numbers, list(self.labels)
        keyed.key_to_index = {label: place for place, label in enumerate(self.labels)}
        return keyed


def export(model: Embeddings, out: Path, form: str | None, view: str) -> dict[str, object]:
    out = out.expanduser()
    if (form := form or _SUFFIXES.get(out.suffix.lower())) is None:
        raise InputError(f"Name the file with {', '.join(_SUFFIXES)}, or give a format: {', '.join(_WRITERS)}.")
    if form not in _WRITERS:
        raise unknown_label("format", form, _WRITERS)
    if form in _FOLDERS and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists, so it is left alone. The format {form} needs a new folder.")
    if form not in _FOLDERS:
        check_file(out, [out.suffix.lower()])
    if not out.absolute().parent.is_dir():
        raise InputError(f"The folder {out.parent} does not exist.")
    vectors = Vectors.of(model, view)
    with replacing(out) as new:
        if form in _FOLDERS:
            new.mkdir()
        _WRITERS[form](vectors, new)
    return {"out": str(out), "format": form, "entities": len(vectors.labels), "width": vectors.numbers.shape[1]}


def search_space(model: Embeddings, answerer: Answerer, queries: Sequence[Query]) -> SearchSpace:
    predictor = answerer.predictor
    if (metric := _METRICS.get(type(predictor.scorer.compare))) is None:
        raise InputError(f"No vector index can follow the score of {model.options.scorer}.")
    if not queries or any(query[1] is None or (query[0] is None) == (query[2] is None) for query in queries):
        raise InputError("A query for an index has a relation, and either a head or a tail.")
    if any(bonus.entity is not None for bonus in predictor.bonuses):
        log.warning("An index gives the vectors' own answers, without the path evidence that this model adds.")
    found, spaces = [], {}
    for query in queries:
        side: Side = "head" if query[0] is None else "tail"
        head, relation, tail = answerer.ids([query], side).T
        of_anchor, of_answer, _, row = predictor.roles(relation, side)
        found.append(of_anchor(predictor.entities[tail if side == "head" else head], predictor.relations[row]))
        is_own = predictor.scorer.grouped or of_answer == predictor.scorer.query
        spaces[(side, int(relation)) if is_own else None] = of_answer, row
    if len(spaces) > 1:
        raise InputError("This model's candidates depend on the relation and the side, so ask about one at a time.")
    ((of_answer, row),) = spaces.values()
    answers = of_answer(predictor.entities[predictor.present], predictor.relations[row])
    arrays = (part.contiguous().cpu().numpy() for part in (answers, torch.cat(found)))
    return SearchSpace(model.labels_of(predictor.present), next(arrays), next(arrays), metric)


def _without_spaces(labels: list[str]) -> list[str]:
    """These formats end a label at a space. Where `_` in its place would make two alike, the escapes of a URL do."""
    plain = [re.sub(r"\s", "_", label) for label in labels]
    uses, taken, words = Counter(plain), set(plain), []
    for label, word in zip(labels, plain, strict=True):
        if word != label and uses[word] > 1:
            word = re.sub(r"\s", lambda space: quote(space[0]), label)
            while word in taken:
                word += "_"
            taken.add(word)
        words.append(word)
    if changed := [word for word, label in zip(words, labels, strict=True) if word != label]:
        log.info(f"This format allows no spaces, so {counted(len(changed), 'label')} changed: {examples(changed)}.")
    return words


def _word2vec(vectors: Vectors, path: Path, is_binary: bool = False) -> None:
    line = " ".join(["%.9g"] * vectors.numbers.shape[1])
    with path.open("wb") as file:
        file.write(b"%d %d\n" % vectors.numbers.shape)
        for word, row in zip(_without_spaces(vectors.labels), vectors.numbers, strict=True):
            numbers = row.astype("<f4").tobytes() if is_binary else (line % tuple(row.tolist())).encode()
            file.write(b"%b %b\n" % (word.encode(), numbers))


def _npz(vectors: Vectors, path: Path) -> None:
    with path.open("wb") as file:
        np.savez(file, labels=np.array(vectors.labels), vectors=vectors.numbers)


def _parquet(vectors: Vectors, path: Path) -> None:
    names = {"name": [vectors.model.names.get(label, "") for label in vectors.labels]} if vectors.model.names else {}
    pd.DataFrame({"entity": vectors.labels, **names, "vector": list(vectors.numbers)}).to_parquet(path, index=False)


def _rows(numbers: np.ndarray, path: Path) -> None:
    np.savetxt(path, numbers, "%.9g", "\t")


def _projector(vectors: Vectors, folder: Path) -> None:
    """The projector splits at tabs and line ends, and knows no quotes."""
    model, lines = vectors.model, ["entity\tname\ttype\n"]
    for label in vectors.labels:
        cells = (
            label,
            model.names.get(label, label),
            max(model.types.get(label, [""]), key=lambda path: path.count("/")),
        )
        lines.append("\t".join(as_text_cell(re.sub(r"[\t\r\n]", " ", cell)) for cell in cells) + "\n")
    (folder / "metadata.tsv").write_text("".join(lines), "utf-8")
    _rows(vectors.numbers, folder / "vectors.tsv")


def _openke(vectors: Vectors, folder: Path) -> None:
    model = vectors.model
    relations = model.relations, model.relation_vectors[: len(model.relations)].cpu().numpy()
    for kind, (labels, numbers) in {"entity": vectors[1:], "relation": relations}.items():
        lines = [f"{len(labels)}\n", *(f"{word}\t{place}\n" for place, word in enumerate(_without_spaces(labels)))]
        (folder / f"{kind}2id.txt").write_text("".join(lines), "utf-8")
        _rows(numbers, folder / f"{kind}2vec.vec")


_FOLDERS = {"projector": _projector, "openke": _openke}
_WRITERS: dict[str, Callable[[Vectors, Path], None]] = {
    "word2vec": _word2vec,
    "word2vec-binary": partial(_word2vec, is_binary=True),
    "npz": _npz,
    "parquet": _parquet,
    **_FOLDERS,
}
