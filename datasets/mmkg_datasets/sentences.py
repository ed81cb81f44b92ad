"""Sentences that mention two entities, and an extractor's scores. A bad row is counted, and the rest go on."""

import json
import math
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from mmkg_datasets.dialects import find_dialect, rows
from mmkg_datasets.errors import InputError, counted
from mmkg_datasets.files import FRAMES, TextFile, read_frame, uncompressed
from mmkg_datasets.headers import find_columns
from mmkg_datasets.tables import TableSource, as_table, reading, with_plain_number

SENTENCE_FILES = ("sentences_train", "sentences_valid", "sentences_test")
COLUMNS = ("head", "relation", "tail", "head mention", "tail mention", "sentence")
NA = "NA"
_NO_RELATION = {"na", "n/a", "no_relation", "unknown", "none"}
_UNLABELLED = ("", "?")
_END = "###END###"
_LINES_NAMED = 5

Pair = tuple[str, str]
Numbered = Iterator[tuple[int, Sequence[str]]]


class Sentence(NamedTuple):
    head: str
    relation: str
    """NA for none, and empty where nobody has said."""
    tail: str
    head_mention: str
    tail_mention: str
    text: str
    line: int = 0


class Skipped:
    """The rows of one table that were left out, by reason."""

    def __init__(self, what: str) -> None:
        self._what = what
        self.lines: dict[str, list[int]] = defaultdict(list)

    @property
    def notices(self) -> list[str]:
        return [
            f"{self._what}: left out {counted(len(lines), 'row')} with {reason} (line{'s' * (len(lines) > 1)} "
            f"{', '.join([*map(str, sorted(lines)[:_LINES_NAMED]), *'…' * (len(lines) > _LINES_NAMED)])})."
            for reason, lines in self.lines.items()
        ]


class Sentences:
    def __init__(self, train: Any, valid: Any, test: Any, entities: Collection[str], notices: list[str]) -> None:
        self.parts: dict[str, list[Sentence]] = {}
        self.skipped: dict[str, Skipped] = {}
        for part, source in {"train": train, "valid": valid, "test": test}.items():
            if source is not None:
                self.skipped[part] = Skipped(f"sentences_{part}")
                self.parts[part] = read_sentences(source, entities, self.skipped[part])
                notices += self.skipped[part].notices

    @property
    def pairs(self) -> dict[str, list[Pair]]:
        return {part: sorted({(one.head, one.tail) for one in own}) for part, own in self.parts.items()}

    def tables(self) -> Iterator[tuple[str, pd.DataFrame]]:
        for part, own in self.parts.items():
            yield f"sentences_{part}", pd.DataFrame([one[: len(COLUMNS)] for one in own], columns=list(COLUMNS))


def find_mention(mention: str, text: str) -> list[tuple[int, int]]:
    """Where it stands, as whole words if it ever does. Case is ignored, and an underscore is a space."""
    mention, text = (re.sub(r"[^\S ]|_", " ", one) for one in (mention, text))
    if len(lower := text.lower()) == len(text):
        mention, text = mention.lower(), lower
    spans, start = [], text.find(mention) if mention else -1
    while start >= 0:
        spans.append((start, start + len(mention)))
        start = text.find(mention, start + len(mention))
    return [(a, b) for a, b in spans if not text[a - 1 : a].isalnum() and not text[b : b + 1].isalnum()] or spans


def read_sentences(source: TableSource, entities: Collection[str], skipped: Skipped) -> list[Sentence]:
    """From our table, with or without its relation column, or from a file of NYT10 or of OpenNRE."""
    known, found = set(entities), dict[tuple[Any, ...], int]()
    for line, (head, relation, tail, *mentions, text) in _sentence_rows(source, skipped):
        if not (head and tail):
            skipped.lines["no head or no tail"].append(line)
        elif not all(find_mention(mention, text) for mention in mentions):
            skipped.lines["a mention that is not in its sentence"].append(line)
        else:
            relation = NA if relation.lower() in _NO_RELATION else "" if relation in _UNLABELLED else relation
            found.setdefault((_as_known(head, known), relation, _as_known(tail, known), *mentions, text), line)
    return [Sentence._make([*row, line]) for row, line in sorted(found.items())]


def read_scores(
    source: TableSource, entities: Collection[str], skipped: Skipped
) -> list[tuple[str, str, str, float, int]]:
    """Head, relation, tail, score and line."""
    found = []
    for line, (head, relation, tail, text) in _numbered(source, ("head", "relation", "tail", "score"), skipped):
        try:
            score = float(with_plain_number(text))
        except ValueError:
            score = math.nan
        if not (head and relation and tail):
            skipped.lines["an empty cell"].append(line)
        elif not math.isfinite(score):
            skipped.lines["a score that is not a number"].append(line)
        elif relation.lower() not in _NO_RELATION:
            found.append((_as_known(head, entities), relation, _as_known(tail, entities), score, line))
    return found


def _as_known(label: str, known: Collection[str]) -> str:
    """Freebase's ids are written as m.0xq4r or as /m/0xq4r."""
    if label in known or not (parts := re.fullmatch(r"/?([mg])[./](\w+)", label)):
        return label
    return next((one for one in (f"/{parts[1]}/{parts[2]}", f"{parts[1]}.{parts[2]}") if one in known), label)


def _sentence_rows(source: TableSource, skipped: Skipped) -> Numbered:
    unlabelled = [column for column in COLUMNS if column != "relation"]
    if not isinstance(source, str | os.PathLike):
        source = source if isinstance(source, pd.DataFrame) else list(source)
        first = list(source.columns) if isinstance(source, pd.DataFrame) else source[0] if source else COLUMNS
    else:
        with reading(path := Path(source).expanduser()):
            start = [] if uncompressed(path).suffix == ".parquet" else list(islice(TextFile(path).lines(), 20))
            if any(line.rstrip().endswith(_END) for line in start):
                yield from _nyt(TextFile(path), skipped)
                return
            if any(line.startswith("{") and '"h"' in line and '"name"' in line for line in start):
                yield from _opennre(TextFile(path), skipped)
                return
            first = _first_row(path, unlabelled)
    named = find_columns(first, COLUMNS)
    if "relation" in named or (len(named) < len(unlabelled) and len(first) != len(unlabelled)):
        yield from _numbered(source, COLUMNS, skipped)
    else:
        yield from ((line, [head, "", *rest]) for line, (head, *rest) in _numbered(source, unlabelled, skipped))


def _first_row(path: Path, unlabelled: Sequence[str]) -> Sequence[Any]:
    """The header, or else a row of the usual width."""
    if uncompressed(path).suffix in FRAMES:
        return list(read_frame(path).columns)
    file = TextFile(path, unlabelled)
    if header := find_dialect(file, unlabelled).header:
        return header
    samples = ([len(cells) for _, cells in islice(rows(file, mark, mark != "\t"), 50)] for mark in file.separators)
    return [""] * max((max(widths, key=widths.count, default=0) for widths in samples), key=lambda n: n in (5, 6))


def _numbered(source: TableSource, columns: Sequence[str], skipped: Skipped) -> Numbered:
    """Each row's cells, with its line or, where it has none, its number from 1."""
    if not isinstance(source, str | os.PathLike) or uncompressed(Path(source)).suffix in FRAMES:
        table = as_table(source, columns, "the table", [], may_be_empty=columns)
        yield from enumerate(zip(*(column.to_pylist() for column in table.columns), strict=True), 1)
        return
    with reading(path := Path(source).expanduser()):
        dialect = find_dialect(file := TextFile(path, columns), columns)
        width, good, bad = dialect.width if dialect.header else len(columns), 0, []
        for line, cells in rows(file, dialect.separator, dialect.quoted, strict=True):
            if line < dialect.first_line or cells == dialect.header:
                continue
            if len(cells) <= max(dialect.positions) or any(cells[width:]):
                bad.append(line)
            else:
                good += 1
                yield line, [cells[position] for position in dialect.positions]
    if len(bad) > good:
        raise InputError(f"{path}, line {bad[0]}: expected the columns {', '.join(columns)}.")
    if bad:
        skipped.lines["too few or too many cells"] += bad


def _nyt(file: TextFile, skipped: Skipped) -> Numbered:
    for line, text in enumerate(file.lines(), 1):
        if len(cells := text.strip().removesuffix(_END).rstrip().split(None, 5)) == len(COLUMNS):
            head, tail, head_mention, tail_mention, relation, sentence = cells
            yield line, (head, relation, tail, head_mention, tail_mention, sentence)
        elif cells:
            skipped.lines["too few or too many cells"].append(line)


def _opennre(file: TextFile, skipped: Skipped) -> Numbered:
    for line, text in enumerate(file.lines(), 1):
        if text.strip():
            try:
                record = json.loads(text)
                names = [str(record[end]["name"]) for end in "ht"]
                head, tail = (str(record[end].get("id", name)) for end, name in zip("ht", names, strict=True))
                sentence = record.get("text") or ("" if max(map(len, record["token"])) == 1 else " ").join(
                    record["token"]
                )
                yield line, (head, str(record.get("relation") or ""), tail, *names, str(sentence))
            except ValueError, LookupError, TypeError, AttributeError, RecursionError:
                skipped.lines["no JSON object of h, t and text or token"].append(line)
