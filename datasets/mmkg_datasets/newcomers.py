"""Entities that a model has not seen: their side information, and their links to the entities that it has."""

from pathlib import Path
from typing import Any, Self, TypedDict

from mmkg_datasets.errors import InputError
from mmkg_datasets.folders import find_sources, one_triples_source
from mmkg_datasets.graph import COLUMNS
from mmkg_datasets.side import ATTRIBUTE_KINDS, KINDS, SideInformation, SideSource
from mmkg_datasets.tables import FilePath, TableSource, as_table


class NewData(TypedDict, total=False):
    names: SideSource
    descriptions: SideSource
    images: SideSource
    types: SideSource
    features: SideSource
    attributes: SideSource
    numeric_attributes: SideSource
    links: TableSource | None


class Newcomers:
    def __init__(self, links: TableSource | None = None, **side: SideSource) -> None:
        self.side = SideInformation(**side)
        table = as_table(() if links is None else links, COLUMNS, "links", self.side.notices)
        self.links: list[tuple[str, ...]] = sorted(set(zip(*(c.to_pylist() for c in table.columns), strict=True)))

    @classmethod
    def read(cls, folder: FilePath | None, links: TableSource | None = None, **given: Any) -> Self:
        """Read a folder in the layout of a graph, whose triples are the links. Keywords replace its files."""
        if folder is None:
            return cls(links, **given)
        path = Path(folder).expanduser()
        notices: list[str] = []
        wanted = (
            dict.fromkeys((*KINDS, *ATTRIBUTE_KINDS))
            | given
            | ({"triples": None, "train": None} if links is None else {})
        )
        sources = find_sources(path, wanted, notices)
        new = cls(one_triples_source(path, sources) if links is None else links, **sources)
        if not new.links and not new.side.labels:
            raise InputError(
                f"{folder} has no entities. "
                "Expected descriptions.tsv, names.tsv, types.tsv, attributes.tsv, triples.tsv, images or features.npz."
            )
        new.side.notices += notices
        return new
