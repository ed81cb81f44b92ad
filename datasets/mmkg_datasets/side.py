"""What is known about entities besides their triples: names, descriptions, pictures, features, types, attributes."""

import copy
import os
import struct
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mmkg_datasets.attributes import by_entity, facts, read_attributes
from mmkg_datasets.errors import InputError, counted, examples
from mmkg_datasets.headers import find_columns
from mmkg_datasets.hierarchy import type_path
from mmkg_datasets.tables import FilePath, as_table

KINDS = ("names", "descriptions", "images", "features", "types")
ATTRIBUTE_KINDS = ("attributes", "numeric_attributes")
PICTURE_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".avif", ".ppm", ".pgm"}
_MAPPED_BYTES = 1 << 26

type SideSource = FilePath | Mapping[Any, Any] | pd.Series | pd.DataFrame | tuple[Any, Any] | None


class SideInformation:
    """Side information by entity label. Each kind is given as a mapping, a Series, a DataFrame or a path."""

    def __init__(
        self,
        names: SideSource = None,
        descriptions: SideSource = None,
        images: SideSource = None,
        features: SideSource = None,
        types: SideSource = None,
        attributes: SideSource = None,
        numeric_attributes: SideSource = None,
    ) -> None:
        self.notices: list[str] = []
        self.names: dict[str, str] = _names(names, self.notices)
        self.descriptions: dict[str, str] = _descriptions(descriptions, self.notices)
        self.images: dict[str, list[Path]] = _images(images, self.notices)
        self.features: dict[str, np.ndarray] = _features(features)
        self.types: dict[str, list[str]] = read_types(types, "types", self.notices)
        given = zip(ATTRIBUTE_KINDS, (attributes, numeric_attributes), strict=True)
        self.tables = {kind: read_attributes(one, kind, self.notices) for kind, one in given if one is not None}
        self.attributes = by_entity(fact for table in self.tables.values() for fact in facts(table))
        self.numeric = {attribute for _, attribute, _ in facts(self.tables.get("numeric_attributes"))}

    @property
    def labels(self) -> list[str]:
        """The entities about which anything is known."""
        return sorted({label for kind in (*KINDS, "attributes") for label in getattr(self, kind)})

    def only(self, labels: Iterable[str]) -> SideInformation:
        """A copy that holds nothing about other entities."""
        kept, side = set(labels), copy.copy(self)
        side.notices = list(self.notices)
        for kind in (*KINDS, "attributes"):
            setattr(side, kind, {label: value for label, value in getattr(self, kind).items() if label in kept})
        return side

    def __repr__(self) -> str:
        counts = [f"{kind} for {len(getattr(self, kind)):,}" for kind in KINDS if getattr(self, kind)]
        return f"<SideInformation: {', '.join([counted(len(self.labels), 'entity'), *counts])}>"


def _values(source: Any, kind: str, column: str, notices: list[str]) -> dict[str, list[str]]:
    """Each entity's distinct values, sorted so that the order of the rows never matters."""
    if source is None:
        return {}
    if isinstance(source, pd.DataFrame) and _is_indexed_by_entity(source):
        source = source.rename_axis("entity").reset_index()
    elif isinstance(source, Mapping | pd.Series):
        many = (list, tuple, set, np.ndarray)
        source = [
            (key, one) for key, value in source.items() for one in (value if isinstance(value, many) else [value])
        ]
    table = as_table(source, ["entity", column], kind, notices, may_be_empty=[column])
    if not len(table) and isinstance(source, str | os.PathLike):
        notices.append(f"{kind}: {source} has no rows.")
    values, empty = defaultdict(set), set()
    for label, value in zip(*(cells.to_numpy().tolist() for cells in table.columns), strict=True):
        if value:
            values[label].add(value)
        else:
            empty.add(label)
    if blank := sorted(empty - values.keys()):
        notices.append(f"{kind}: the {column} is empty for {counted(len(blank), 'entity')} ({examples(blank)}).")
    return {label: sorted(values[label]) for label in sorted(values)}


def _is_indexed_by_entity(frame: pd.DataFrame) -> bool:
    named_index = bool(find_columns([frame.index.name], ["entity"]))
    return "entity" not in frame and (named_index or frame.shape[1] == 1)


def _names(source: SideSource, notices: list[str]) -> dict[str, str]:
    names = _values(source, "names", "name", notices)
    if several := [label for label, texts in names.items() if len(texts) > 1]:
        notices.append(
            f"names: kept the alphabetically first of several for {counted(len(several), 'entity')} "
            f"({examples(several)})."
        )
    return {label: texts[0] for label, texts in names.items()}


def _descriptions(source: SideSource, notices: list[str]) -> dict[str, str]:
    descriptions = _values(source, "descriptions", "description", notices)
    if several := [label for label, texts in descriptions.items() if len(texts) > 1]:
        notices.append(f"descriptions: joined several for {counted(len(several), 'entity')} ({examples(several)}).")
    return {label: "\n".join(texts) for label, texts in descriptions.items()}


def read_types(source: SideSource, kind: str, notices: list[str]) -> dict[str, list[str]]:
    types = _values(source, kind, "type", notices)
    normalised = {path: type_path(path) for path in set().union(*types.values())}
    paths = {label: sorted({normalised[path] for path in given} - {"/"}) for label, given in types.items()}
    return {label: found for label, found in paths.items() if found}


def _images(source: SideSource, notices: list[str]) -> dict[str, list[Path]]:
    base = Path.cwd()
    if isinstance(source, str | os.PathLike):
        source = Path(source).expanduser().absolute()
        if source.is_dir():
            return _images_in_folder(source, notices)
        base = source.parent
    listed = _values(source, "images", "path", notices)
    images = {label: sorted({base / Path(path).expanduser() for path in paths}) for label, paths in listed.items()}
    if missing := [path for paths in images.values() for path in paths if not path.is_file()]:
        raise InputError(f"images: cannot find {counted(len(missing), 'listed picture')}, such as {missing[0]}.")
    return images


def _images_in_folder(folder: Path, notices: list[str]) -> dict[str, list[Path]]:
    images, others = defaultdict(list), []
    for entry in sorted(folder.iterdir()):
        label, paths = (entry.name, sorted(entry.rglob("*"))) if entry.is_dir() else (entry.stem, [entry])
        for path in paths:
            if path.name.startswith(".") or path.parent.name.startswith(".") or path.is_dir():
                continue  # such as the ._photo.jpg that macOS puts beside a picture, which is none
            if path.suffix.lower() in PICTURE_SUFFIXES:
                images[label].append(path)
            else:
                others.append(str(path.relative_to(folder)))
    if others:
        notices.append(f"images: ignored {counted(len(others), 'file')} of other kinds ({examples(others)}).")
    return {label: sorted(images[label]) for label in sorted(images)}


def _features(source: SideSource) -> dict[str, np.ndarray]:
    if source is None:
        return {}
    what = source if isinstance(source, str | os.PathLike) else "features"
    labels, vectors = _labels_and_vectors(source)
    labels = [(label.decode() if isinstance(label, bytes) else str(label)).strip() for label in labels]
    try:
        with np.errstate(over="ignore"):  # too large for float32 is reported below, as not finite
            matrix = np.asarray(vectors) if isinstance(vectors, np.memmap) else np.array(vectors, dtype=np.float32)
    except TypeError, ValueError:
        raise InputError(f"{what}: the vectors must hold only numbers, and all have the same length.") from None
    if not labels and not matrix.size:
        return {}
    if matrix.ndim != 2 or len(matrix) != len(labels) or not matrix.size:
        raise InputError(f"{what}: expected a vector for each of {counted(len(labels), 'label')}, not {matrix.shape}.")
    if broken := [labels[row] for row in np.flatnonzero(~np.isfinite(matrix).all(axis=1))]:
        raise InputError(f"{what}: the vectors of {examples(broken)} hold NaN or infinity.")
    features: dict[str, np.ndarray] = {}
    for label, vector in zip(labels, matrix, strict=True):
        if features.setdefault(label, vector) is not vector and not np.array_equal(features[label], vector):
            raise InputError(f"{what}: {label!r} has two different vectors.")
    return dict(sorted(features.items()))


def _vectors_in(arrays: Any, path: Path) -> np.ndarray:
    """A large array that is not compressed stays in its file. numpy itself maps no member of an archive."""
    member = arrays.zip.getinfo("vectors.npy")
    if member.compress_type != zipfile.ZIP_STORED or member.file_size < _MAPPED_BYTES:
        return arrays["vectors"]
    with path.open("rb") as file:
        file.seek(member.header_offset + 26)  # the lengths of its name and its extra field, after which it starts
        file.seek(sum(struct.unpack("<HH", file.read(4))), os.SEEK_CUR)
        np.lib.format.read_magic(file)
        shape, is_by_column, kind = np.lib.format.read_array_header_1_0(file)
        if is_by_column or kind != np.float32:
            return arrays["vectors"]
        return np.memmap(file, kind, "r", file.tell(), shape)


def _labels_and_vectors(source: Any) -> tuple[Any, Any]:
    if isinstance(source, str | os.PathLike):
        try:
            with np.load(Path(source).expanduser(), allow_pickle=False) as arrays:
                return arrays["labels"].ravel().tolist(), _vectors_in(arrays, Path(source).expanduser())
        except OSError as error:
            raise InputError(f"{source}: {error.strerror or error}.") from None
        except KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile:
            raise InputError(
                f"{source}: expected the arrays `labels` (strings, not Python objects) and `vectors`. "
                "Write it with numpy.savez(path, labels=numpy.array(labels, dtype=str), vectors=vectors)."
            ) from None
    if isinstance(source, pd.DataFrame):
        named = find_columns(list(source.columns), ["entity"])
        frame = source.set_index(source.columns[named["entity"]]) if named else source
        return frame.index, frame.to_numpy()
    if isinstance(source, Mapping | pd.Series):
        return list(source.keys()), [vector for _, vector in source.items()]
    if isinstance(source, tuple | list) and len(source) == 2:
        return source[0], source[1]
    raise InputError("features: expected a .npz file, a mapping from label to vector, or (labels, vectors).")
