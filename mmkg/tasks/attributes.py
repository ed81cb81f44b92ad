"""The likeliest values of an entity's attribute."""

import pandas as pd
import torch

from mmkg.model.attributes import AttributeClassifier
from mmkg.model.embeddings import Embeddings
from mmkg.tasks.lookup import Lookup, check_top
from mmkg_datasets.errors import InputError, unknown_label
from mmkg_encoders.base import Ragged


def fitted_classifier(model: Embeddings) -> AttributeClassifier:
    if model.attribute_classifier is None:
        raise InputError("The model knows no attributes. Train it on a graph that has an attributes table.")
    return model.attribute_classifier


def predict_attribute(model: Embeddings, entity: str, attribute: str, top: int, include_known: bool) -> pd.DataFrame:
    """From the entity's other views and its other attributes. The probabilities are those of one further value."""
    check_top(top)
    classifier = fitted_classifier(model)
    if attribute not in (values := classifier.values).spans:
        raise unknown_label("attribute", attribute, values.spans)
    lookup, span = Lookup(model), values.spans[attribute]
    ids = lookup.entities([entity], model.present, "all")
    held = values.known.get(label := model.entities[int(ids)], [])
    known = torch.tensor([value in held for value in span], device=model.device)
    given = Ragged.of_lists([[value for value in held if not (include_known and value in span)]], torch.long)
    scores = classifier.scores(attribute, model.without_attributes(ids).vectors)
    scores = classifier.correlated(attribute, scores, given.to(model.device), classifier.shares_of(attribute))[0]
    rows = pd.DataFrame({"entity": label, "attribute": attribute, "value": [values.pairs[v][1] for v in span]})
    rows = rows.assign(score=scores.tolist(), probability=scores.softmax(0).tolist(), known=known.tolist())
    rows = rows if include_known else rows[~rows.pop("known")]
    return lookup.named(rows.nlargest(top, "score").reset_index(drop=True))
