"""From the labels and names that users type to ids, and back."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from numbers import Integral

import pandas as pd
import torch
from torch import Tensor

from mmkg.model.embeddings import Embeddings
from mmkg.model.sides import COLUMN
from mmkg_datasets.errors import InputError, examples, unknown_label
from mmkg_datasets.hierarchy import type_path
from mmkg_datasets.rdf import local_name

_NAME_COLUMNS = {"entity": "name", "head": "head_name", "tail": "tail_name"}


def check_top(top: int) -> None:
    if not isinstance(top, Integral) or top < 1:
        raise InputError(f"top must be a whole number of at least 1, not {top}.")


def _by_local_name(labels: Iterable[str]) -> dict[str, list[str]]:
    """The last part of an IRI serves as a name."""
    found = defaultdict(list)
    for label in labels:
        if "://" in label:
            found[local_name(label)].append(label)
    return dict(found)


class Lookup:
    def __init__(self, model: Embeddings) -> None:
        self._model = model

    def entities(self, labels: Iterable[str], usable: Tensor, view: str) -> Tensor:
        """The ids of labels or unambiguous names, all of which must be `usable` under the view."""
        ids = torch.tensor(
            [self._entity(str(label).strip()) for label in labels], dtype=torch.long, device=usable.device
        )
        if lacking := [self._model.entities[entity] for entity in ids[~usable[ids]].tolist()]:
            raise InputError(f"The model has no vector for {examples(lacking)} under the view {view!r}.")
        return ids

    def relations(self, labels: Iterable[str], trained: Tensor) -> Tensor:
        ids = torch.tensor(
            [self._relation(str(label).strip()) for label in labels], dtype=torch.long, device=trained.device
        )
        if lacking := [self._model.relations[relation] for relation in ids[~trained[ids]].tolist()]:
            raise InputError(f"The model was trained on no triple of {examples(lacking)}.")
        return ids

    def of_type(self, text: str) -> Tensor:
        """Which entities have this type, or one below it."""
        membership = self._model.membership
        if not membership.types:
            raise InputError("The model knows no types: its graph had none.")
        if (path := type_path(text)) not in membership.types:
            raise unknown_label("type", path, membership.types)
        return torch.tensor(membership.having([[path]]).toarray()[0], device=self._model.device)

    def label(self, text: str) -> str | None:
        """That of the entity with this label or name, if there is one."""
        if text in self._model.entity_ids:
            return text
        if len(bearers := self._named.get(text, [])) > 1:
            raise InputError(f"{len(bearers)} entities are named {text!r}. Give a label: {examples(bearers, 10)}.")
        return bearers[0] if bearers else None

    def unambiguous(self, text: str) -> str | None:
        """As `label`, but a name that several entities have is none."""
        return self.label(text) if text in self._model.entity_ids or len(self._named.get(text, [])) == 1 else None

    def relation_label(self, text: str) -> str | None:
        if text in self._model.relation_ids:
            return text
        return found[0] if len(found := self._named_relations.get(text, [])) == 1 else None

    def labelled(self, triples: Tensor) -> pd.DataFrame:
        labels = (self._model.entities, self._model.relations, self._model.entities)
        ids = triples.T.tolist()
        return pd.DataFrame({side: [labels[column][one] for one in ids[column]] for side, column in COLUMN.items()})

    def named(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows with a name for each of their entities, if the model has any names."""
        names = self._model.names
        wanted = {title: column for column, title in _NAME_COLUMNS.items() if names and column in rows}
        return rows.assign(**{title: [names.get(x, "") for x in rows[column]] for title, column in wanted.items()})

    @cached_property
    def _named(self) -> dict[str, list[str]]:
        named = defaultdict(list)
        for label, name in self._model.names.items():
            named[name].append(label)
        return _by_local_name(self._model.entities) | named

    @cached_property
    def _named_relations(self) -> dict[str, list[str]]:
        return _by_local_name(self._model.relations)

    def _entity(self, text: str) -> int:
        if (label := self.label(text)) is None:
            raise unknown_label("entity", text, self._model.entity_ids.keys() | self._named.keys())
        return self._model.entity_ids[label]

    def _relation(self, text: str) -> int:
        if (label := self.relation_label(text)) is not None:
            return self._model.relation_ids[label]
        if self._model.attribute_classifier and text in self._model.attribute_classifier.values.spans:
            raise InputError(f"{text!r} is an attribute, not a relation. Ask for it with --attribute.")
        raise unknown_label("relation", text, self._model.relations)
