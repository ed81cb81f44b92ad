"""Finding an entity, what the model holds of it, and what is worth asking about it."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch

from mmkg.model.embeddings import ALL, Embeddings
from mmkg.tasks.lookup import Lookup, check_top
from mmkg.tasks.predict import Query
from mmkg_datasets.profile import MANY, relation_kinds

_FACTS_SHOWN = 200
_QUERIES = 12
_USUAL = 0.3  # of the neighbours have a relation, for it to be expected of the entity


def worth_showing(rows: pd.DataFrame) -> pd.DataFrame:
    """The likeliest few predictions, and a symmetric fact only once."""
    if "probability" in rows:
        rows = rows[rows["probability"] >= 0.5].sort_values("probability", ascending=False)
    facts = pd.Series([(r, *sorted(ends)) for r, *ends in rows[["relation", "head", "tail"]].to_numpy()], rows.index)
    return rows[~facts.duplicated()][:10]


class Browser:
    def __init__(self, model: Embeddings) -> None:
        self._model, self._lookup = model, Lookup(model)

    def search(self, text: str, top: int) -> pd.DataFrame:
        """Names and labels that hold the text: equal ones, then those that start with it, each by number of triples."""
        check_top(top)
        model, wanted = self._model, pc.utf8_lower(pa.scalar(text.strip())).as_py()
        tests = (pc.match_substring, pc.starts_with, pc.equal)
        fits = [sum(test(own, wanted).to_numpy(False).astype(int) for test in tests) for own in self._lower_case]
        fit = np.max(fits, axis=0) * model.present.cpu().numpy()
        found = np.flatnonzero(fit)
        best = found[np.lexsort([-self._degrees[found], -fit[found]])[:top]]
        return self._lookup.named(pd.DataFrame({"entity": [model.entities[one] for one in best]}, dtype=object))

    def describe(self, entity: str) -> dict[str, Any]:
        model, known = self._model, self._model.known
        number = int(self._lookup.entities([entity], model.present, ALL))
        own, label = known[(known[:, 0] == number) | (known[:, 2] == number)], model.entities[number]
        # A few of each relation, so that a hub's commonest does not crowd out the rest.
        turns = pd.Series((2 * own[:, 1] + (own[:, 2] == number)).cpu().numpy())
        shown = own[sorted(turns.groupby(turns).cumcount().nsmallest(_FACTS_SHOWN).index)]
        values = model.attribute_classifier.values if model.attribute_classifier else None
        return {
            "entity": label,
            "name": model.names.get(label, ""),
            "description": model.album.description(number),
            "types": model.types.get(label, []),
            "attributes": [values.pairs[one] for one in values.known.get(label, ())] if values else [],
            "views": [name for name, view in model.views.items() if view.has[number]],
            "pictures": [{"file": one.file, "attention": one.attention} for one in model.album.pictures(number)],
            "triples": len(own),
            "facts": self._lookup.named(self._lookup.labelled(shown)).to_dict("records"),
        }

    def open_queries(self, grown: Embeddings, entity: str, neighbours: list[str]) -> list[Query]:
        """Those of the relations that it or its like have, but for one-valued ones that it has an answer to."""
        known, found = grown.known, []
        number, others = grown.entity_ids[entity], known.new_tensor([grown.entity_ids[one] for one in neighbours])
        for end in (0, 2):
            own = known[known[:, end] == number, 1].bincount(minlength=len(grown.relations)) > 0
            uses = known[torch.isin(known[:, end], others)][:, [end, 1]].unique(dim=0)[:, 1]
            shares = uses.bincount(minlength=len(own)) / max(1, len(others))
            is_single = own.new_tensor(self._answers_each[end // 2] < MANY)
            wanted = (shares + own).where(grown.trained_relations & ~(own & is_single), 0)
            for relation in (wanted >= _USUAL).nonzero()[:, 0].tolist():
                query = entity, grown.relations[relation], None
                found.append((float(wanted[relation]) - end / 4, query[::-1] if end else query))
        return [query for _, query in sorted(found, key=lambda one: -one[0])[:_QUERIES]]

    @cached_property
    def _answers_each(self) -> tuple[np.ndarray, np.ndarray]:
        return relation_kinds(self._model.triples["train"].cpu().numpy(), len(self._model.relations))

    @cached_property
    def _lower_case(self) -> list[pa.Array]:
        labels, names = self._model.entities, self._model.names
        return [pc.utf8_lower(pa.array(texts, pa.string())) for texts in (labels, [names.get(x, x) for x in labels])]

    @cached_property
    def _degrees(self) -> np.ndarray:
        return np.bincount(self._model.known[:, ::2].cpu().numpy().ravel(), minlength=len(self._model.entities))
