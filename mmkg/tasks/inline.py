"""One new entity, described in the arguments of a query."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from mmkg.model.embeddings import Embeddings
from mmkg.tasks.embed import add
from mmkg.tasks.lookup import Lookup
from mmkg_datasets.errors import InputError, unknown_label
from mmkg_datasets.newcomers import Newcomers
from mmkg_datasets.tables import FilePath

NEW_ENTITY = "(new entity)"
BLANKS = (None, "", "?")


class NewEntity(TypedDict, total=False):
    description: str | None
    images: FilePath | Sequence[FilePath] | None
    has_types: str | Sequence[str] | None
    has_attributes: Mapping[str, Any] | None
    links: Sequence[Sequence[str | None]] | None
    """Triples with `?` in the new entity's place."""


def with_new_entity(model: Embeddings, new: NewEntity) -> Embeddings | None:
    """The model with an entity labelled `NEW_ENTITY`; None if nothing is said of one."""
    for name in new.keys() - NewEntity.__annotations__.keys():
        raise unknown_label("argument", name, NewEntity.__annotations__)
    if new.get("description") is None and not any(new.values()):
        return None
    kinds = {"descriptions": new.get("description"), "images": new.get("images"), "types": new.get("has_types")}
    side: dict[str, Any] = {kind: {NEW_ENTITY: _listed(value)} for kind, value in kinds.items() if value}
    if row := new.get("has_attributes"):
        side["attributes"] = {NEW_ENTITY: row}
    return add(model, Newcomers([_link(model, link) for link in new.get("links") or ()], **side))


def _listed(value: FilePath | Sequence[FilePath]) -> list[FilePath]:
    return [value] if isinstance(value, str | os.PathLike) else list(value)


def _link(model: Embeddings, link: Sequence[str | None]) -> tuple[str | None, ...]:
    if isinstance(link, str) or len(link) != 3 or (link[0] in BLANKS) == (link[2] in BLANKS):
        raise InputError(f"A link is head, relation, tail, with ? in the new entity's place; not {link!r}.")
    head, relation, tail = link
    (known,) = Lookup(model).entities([str(tail if head in BLANKS else head)], model.present, "all").tolist()
    ends = (NEW_ENTITY, model.entities[known])
    return (ends[0], relation, ends[1]) if head in BLANKS else (ends[1], relation, ends[0])
