"""Which auxiliary views a run has, and their encoders, fitted to the training entities alone."""

import copy
import logging
from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

from torch import Tensor

from mmkg.model.embeddings import Embeddings
from mmkg.model.views import Reading, items_of
from mmkg.options import STRUCTURE, VIEWS, Options
from mmkg.plugins import ENCODER_OPTIONS, Plugins
from mmkg_datasets.errors import InputError
from mmkg_datasets.graph import Graph
from mmkg_encoders.attributes import AttributeEncoder, Bins
from mmkg_encoders.base import Encoder
from mmkg_encoders.features import FeatureEncoder
from mmkg_encoders.frozen_images import FrozenImages
from mmkg_encoders.images import ImageEncoder
from mmkg_encoders.text import CbowEncoder, CnnEncoder, PretrainedEncoder, Text
from mmkg_encoders.types import TypeEncoder

log = logging.getLogger("mmkg")

ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_CALIBRATED = 100_000  # entities, at most
_FILES = {view: view for view in VIEWS} | {"text": "names or descriptions", "features": "features.npz"}


def side_items(graph: Graph, options: Options) -> dict[str, Mapping[str, Any]]:
    """For each auxiliary view that was asked for, or else that has data, its items by label."""
    items = {
        view: items_of(view, graph.side) for view in VIEWS if view != STRUCTURE and view in (options.views or VIEWS)
    }
    if options.attribute_loss and not graph.side.attributes:
        raise InputError("attribute_loss needs attributes, and the graph has none.")
    for view in options.views:
        if view in items and not items[view]:
            raise InputError(f"The view {view} needs {_FILES[view]}, and the graph has none.")
    return {view: found for view, found in items.items() if found}


def default_text_encoder(texts: Sequence[Text]) -> str:
    """The small English encoder knows no other script, so it takes only texts that are mostly in Latin letters."""
    letters = [letter for text in texts[:: 1 + len(texts) // 1000] for letter in str(text)[:200] if letter.isalpha()]
    foreign = sum(letter > "\u024f" for letter in letters)
    return MULTILINGUAL_ENCODER if foreign > 0.05 * len(letters) else ENGLISH_ENCODER


def read_views(
    items: Mapping[str, Mapping[str, Any]],
    blank: Embeddings,
    in_train: Tensor,
    earlier: Embeddings | None,
    plugins: Plugins,
    bins: Bins | None,
) -> dict[str, Reading]:
    """Every encoder is made before any reads, so that a missing download shows before the slow work."""
    entities, options, width = blank.entities, blank.options, blank.scorer.entity_width
    kept = {name: copy.deepcopy(view.encoder) for name, view in earlier.views.items()} if earlier else {}
    trained = list(compress(entities, in_train.tolist()))
    samples = {view: [found[label] for label in trained if label in found] for view, found in items.items()}
    encoders = {
        view: kept.get(view) or make_encoder(view, some, options, width, plugins, bins)
        for view, some in samples.items()
        if some
    }
    readings = {}
    for view in items:
        reading = Reading(encoders[view], items[view], entities, in_train.device) if view in encoders else None
        if reading is not None and (usable := reading.has & in_train).any():
            reading.is_trained = view in kept
            if not reading.is_trained:
                reading.encoder.calibrate(
                    reading.inputs((ids := usable.nonzero()[:, 0])[:: 1 + len(ids) // _CALIBRATED])
                )
            readings[view] = reading
        elif options.views:
            raise InputError(f"The view {view} cannot be trained: no training entity has usable {_FILES[view]}.")
        else:
            log.warning(f"Left out the view {view}: no training entity has usable {_FILES[view]}.")
    return readings


def make_encoder(
    view: str, items: Sequence[Any], options: Options, width: int, plugins: Plugins, bins: Bins | None = None
) -> Encoder:
    if (name := getattr(options, ENCODER_OPTIONS[view])) and (own := plugins.encoder(name)):
        return own.create(items, width)
    if name and view in ("types", "attributes", "features"):
        raise InputError(f"No installed plug-in offers the encoder {name!r}.")
    if view == "features":
        return FeatureEncoder(width, len(items[0]), options.hidden)
    if view == "types":
        return TypeEncoder.fit(items, width, options.hidden // 2 + 1)
    if view == "attributes":
        return AttributeEncoder.for_rows(items, width, options.hidden // 2 + 1, bins or Bins({}))
    if view == "images":
        network = FrozenImages.find(options.image_encoder, _path(options.image_weights))
        return ImageEncoder(width, vars(network), options.hidden, options.image_pooling)
    if options.text_encoder in ("cbow", "cnn"):
        kind = CbowEncoder if options.text_encoder == "cbow" else CnnEncoder
        return kind.fit(items, width, options.max_tokens, options.seed, _path(options.word_vectors))
    return PretrainedEncoder.fit(items, width, options.text_encoder, options.max_tokens, options.hidden)


def _path(name: str) -> Path | None:
    return Path(name) if name else None
