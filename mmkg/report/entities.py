"""The map of the entities, and the gallery of attention."""

from base64 import b64encode
from typing import Any

import numpy as np

from mmkg.model.album import thumbnails
from mmkg.model.embeddings import ALL, Embeddings
from mmkg.report.layout import layout
from mmkg_datasets.graph import Graph

_MOST_POINTS, _MOST_THUMBNAILS, _THUMBNAIL_BYTES, _SIDE = 5000, 2500, 3_200_000, 44
_COLOURS, _WIDEST_TYPE = 9, 0.5
_GALLERY, _PICTURES_EACH = 12, 4
_LONGEST_NAME = 80


def entity_map(model: Embeddings, graph: Graph) -> dict[str, Any]:
    """Of the entities with the most triples."""
    degrees = model.known[:, ::2].flatten().bincount(minlength=len(model.entities))
    order = degrees.argsort(descending=True, stable=True)
    ids = order[model.present[order]][:_MOST_POINTS]
    labels = [model.entities[one] for one in ids.tolist()]
    points = layout(model.blend(model.weights_for(ALL), ids).vectors).double().round(decimals=3)
    pictured = [place for place, label in enumerate(labels) if label in graph.side.images][:_MOST_THUMBNAILS]
    pictures, spent = {}, 0
    for place, jpeg in zip(
        pictured, thumbnails([graph.side.images[labels[p]][0] for p in pictured], _SIDE), strict=True
    ):
        if jpeg and (spent := spent + len(jpeg) * 4 // 3) < _THUMBNAIL_BYTES:
            pictures[place] = _address(jpeg)
    return {
        "x": points[:, 0].tolist(),
        "y": points[:, 1].tolist(),
        "names": [model.names.get(label, label)[:_LONGEST_NAME] for label in labels],
        "pictures": pictures,
        "total": int(model.present.sum()),
        **_kinds(model, ids.cpu().numpy()),
    }


def _kinds(model: Embeddings, ids: np.ndarray) -> dict[str, Any]:
    """A few types that cover most entities. A type that half of them have gives way to those below it."""
    types, has = model.membership.types, model.membership.matrix[ids].tocsc()
    sizes, depths = has.sum(0), np.array([path.count("/") for path in types])
    is_leaf = np.array([not after.startswith(f"{path}/") for path, after in zip(types, [*types[1:], ""], strict=False)])
    usable = model.membership.telling & (is_leaf | (sizes <= _WIDEST_TYPE * len(ids))) if types else sizes
    kind_of, kinds = np.full(len(ids), -1), []  # type: ignore[var-annotated]
    while len(kinds) < _COLOURS and (counts := ((kind_of < 0) @ has) * usable).any():
        best = (counts + depths / 100).argmax()
        kind_of[(kind_of < 0) & (has[:, [best]].toarray()[:, 0] > 0)] = len(kinds)
        kinds.append(types[best])
    return {"kinds": [*kinds, "other" if kinds else "entities"], "kind_of": (kind_of % (len(kinds) + 1)).tolist()}


def attention_gallery(model: Embeddings) -> list[dict[str, Any]]:
    """Entities with several pictures, at even steps from the most decided to the least."""
    album = model.album
    entities, shares = (part[album.attention >= 0].numpy() for part in (album.entities, album.attention))
    highest = np.zeros(len(model.entities))
    np.maximum.at(highest, entities, shares)
    several = np.flatnonzero(np.bincount(entities, minlength=len(highest)) > 1)
    several = several[np.argsort(-highest[several], kind="stable")]
    gallery = []
    for entity in several[np.unique(np.linspace(0, len(several) - 1, _GALLERY).astype(int))] if len(several) else ():
        pictures = sorted(album.pictures(entity), key=lambda one: -(one.attention or 0))[:_PICTURES_EACH]
        label, shown = model.entities[entity], [one._asdict() | {"src": _address(one.jpeg)} for one in pictures]
        gallery.append({"name": model.names.get(label, label), "pictures": shown})
    return gallery


def _address(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + b64encode(jpeg).decode()
