"""Entities as features in a scikit-learn pipeline."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from mmkg.api.making import load
from mmkg.api.model import Model
from mmkg_datasets.errors import InputError, counted, examples
from mmkg_datasets.headers import find_columns
from mmkg_datasets.tables import FilePath

_KINDS = {
    "description": "descriptions",
    "name": "names",
    "path": "images",
    "type": "types",
    "attributes": "attributes",
    "features": "features",
}


class EntityVectors(TransformerMixin, BaseEstimator):
    """From labels to their vectors under a `view` of a model, or of a model's folder.

    X is a list of labels, or a DataFrame with any of the columns entity, name, description, image, type, attributes
    and features. A row whose entity the model lacks is embedded from the other columns.
    """

    def __init__(self, model: Model | FilePath, view: str = "all") -> None:
        self.model, self.view = model, view

    def fit(self, X: Any, y: Any = None) -> Self:
        self.model_ = self.model if isinstance(self.model, Model) else load(self.model)
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        places = _columns(frame := pd.DataFrame(X))
        labels = frame.iloc[:, places.pop("entity")].astype(str).tolist() if "entity" in places else [""] * len(frame)
        model, is_new = self.model_, ~np.array([label in self.model_ for label in labels], bool)
        vectors = np.empty((len(frame), len(self.get_feature_names_out())), np.float32)
        if not places or not is_new.all():
            asked = ~is_new | (not places)
            vectors[asked] = model.vectors(np.array(labels, object)[asked], view=self.view)
        if places and is_new.any():
            rows = [f"(row {row})" for row in np.flatnonzero(is_new)]
            columns = {_KINDS[name]: frame.iloc[is_new, place].set_axis(rows) for name, place in places.items()}
            new = model.embed(view=self.view, **{kind: cells.dropna().to_dict() for kind, cells in columns.items()})
            if lacking := [row for row in rows if row not in new.index]:
                raise InputError(f"Nothing is known of {counted(len(lacking), 'entity')}: {examples(lacking)}.")
            vectors[is_new] = new.loc[rows]
        return vectors

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array([f"mmkg{place}" for place in range(self.model_.vectors([], view=self.view).shape[1])], object)


def _columns(frame: pd.DataFrame) -> dict[str, int]:
    """One column alone holds labels, unless its name says that it describes them."""
    places = find_columns(list(frame.columns), ["entity", *_KINDS])
    if not places and frame.shape[1] != 1:
        raise InputError("Expected labels, or a DataFrame with columns such as entity and description.")
    return places or {"entity": 0}
