"""The options that were left open, chosen from the effort and the graph's measurable properties."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import psutil
import torch

from mmkg.model.embeddings import Embeddings
from mmkg.options import Options
from mmkg.scoring.base import Scorer
from mmkg_datasets.errors import InputError
from mmkg_datasets.triples import among


class Effort(NamedTuple):
    width: int
    negatives: int
    epochs: float
    """On a graph of `_REFERENCE_TRIPLES`. A smaller one gets more epochs and a larger one fewer."""
    hidden: int


EFFORTS = {
    "quick": Effort(width=256, negatives=512, epochs=5, hidden=256),
    "normal": Effort(width=512, negatives=1024, epochs=20, hidden=512),
    "best": Effort(width=1536, negatives=1536, epochs=40, hidden=1024),
}
WARM_SHARE = 0.15  # of the epochs, for what starts from an earlier model
_REFERENCE_TRIPLES = 270_000
_MOST_EPOCHS_FACTOR = 3
_LEAST_STEPS = 300
_LARGE_TRIPLES = 2_000_000
_STEPS_OF_A_LARGE_EPOCH = 350


def settle(options: Options, kind: type[Scorer], train: np.ndarray, is_warm: bool, device: torch.device) -> Options:
    effort, probe = EFFORTS[options.effort], kind(64, options.norm, options.components)
    entities = int(np.count_nonzero(np.bincount(train[:, ::2].ravel())))
    is_typed, is_distance, cost = options.type_projection != "none", kind.is_distance, probe.compare.cost
    is_projected = kind.grouped or is_typed
    # Few entities need neither wide vectors nor more negatives than there are entities.
    roomy = max(64, 2 ** math.ceil(math.log2(entities)))
    width = min(effort.width, 2 * roomy)
    if is_projected or cost > 1:  # a matrix costs the square of the width, and a group has candidates of its own
        width = min(width, 4 * round(math.sqrt(effort.width)) * kind.entity_parts)
    elif is_distance or probe.shared_width:  # these gain less from width, and L1 is no matrix product
        width //= 2 if options.norm == 2 else 4
    composes = probe.defines("compose")
    if options.path_loss and not composes:
        raise InputError(f"path_loss needs a scorer that composes paths, such as ptranse-add; not {options.scorer}.")
    if composes and options.loss != "softmax" and options.soft_type_constraint:
        raise InputError("Paths and the soft type constraint go together only under the softmax loss.")
    evidence = "paths" if composes or options.effort == "best" else "none"
    options = options.filled(path_loss=1.0 if composes else None, evidence=evidence)
    options = options.filled(dim=width // kind.entity_parts, hidden=effort.hidden)
    if kind.is_complex and options.dim % 2:
        raise InputError(f"{options.scorer} needs an even dim: a complex number is two real ones.")

    # A larger step is cheaper by the triple, above all on an accelerator, which waits for its kernels to be launched.
    steps = _STEPS_OF_A_LARGE_EPOCH if device.type == "cpu" else 32
    largest = min(4096 if device.type == "cpu" else 8192, max(1536, len(train) // steps))
    defaults: dict[str, Any] = {"batch_size": min(largest, max(128, len(train) // 8))}
    epochs = effort.epochs * min(_MOST_EPOCHS_FACTOR, math.sqrt(_REFERENCE_TRIPLES / len(train)))
    if options.loss != "softmax":
        epochs *= 3
        defaults |= {"negatives": 4, "n3": 0.0, "learning_rate": 0.1, "relation_loss": 0.1}
        defaults |= {"max_norm": 1.0 if options.loss == "margin" or is_distance else 0.0, "relation_rate": 1.0}
    elif is_distance:
        rate = 0.7 if options.norm == 2 else 0.06
        defaults |= {"n3": 0.001, "learning_rate": rate, "relation_rate": 1.0}
    else:
        # On a large graph the full penalty would hold every vector at zero, for most of its few epochs.
        share = max(0.08, min(1.0, _LARGE_TRIPLES / len(train)))
        rate = round(0.3 * math.sqrt(share), 3)
        defaults |= {"n3": round(_n3(train, entities) * share, 4), "learning_rate": rate, "relation_rate": 0.3}
    defaults |= kind.defaults if options.loss == "softmax" else {}
    is_slow = is_projected or cost > 1 or (is_distance and options.norm == 1)
    negatives = min(effort.negatives // (4 if is_slow else 2 if is_distance else 1), 4 * roomy)
    options = options.filled(**{"negatives": negatives, "relation_loss": 0.25, "max_norm": 0.0} | defaults)

    steps_per_epoch = math.ceil(len(train) / options.batch_size)
    epochs = (not is_warm and options.epochs) or math.ceil(max(epochs, _LEAST_STEPS / steps_per_epoch))
    # A step with encoders costs about two without, so fusion takes no longer than the triples did. On a small graph
    # that would leave the encoders too few steps, and a sparse one has most to gain from them.
    share = 1.0 if len(train) < 20_000 or len(train) < 5 * entities else 0.35
    length = max(1.0, WARM_SHARE * epochs) if is_warm else float(epochs)  # a warm start must meet every new triple
    if is_warm or not (kind.starts_from or is_typed):
        options = replace(options, start_epochs=0.0)
    elif options.start_epochs != 0:  # most of the work is then the plainer model's
        options, length = options.filled(start_epochs=length), share * length
    return options.filled(epochs=round(length, 3), fusion_epochs=round(share * epochs, 3))


def check_memory(blank: Embeddings, auxiliary_views: int, ranks: int) -> None:
    """Refuse a run that cannot fit. A table has Adagrad's sums beside it, and fusion trains on a copy of both."""
    options, scorer, device = blank.options, blank.plain_scorer, blank.device
    rows = len(blank.entities) * scorer.entity_width * ((2 + 2 * auxiliary_views) / ranks + 1 + 3 * auxiliary_views)
    relations = 4 * (len(blank.relations) * options.directions * scorer.relation_width + scorer.shared_width)
    step = (
        4
        * options.batch_size
        * options.negatives
        * (scorer.compare.cost if options.loss == "softmax" else scorer.entity_width)
    )
    needed = 4 * (rows + relations + step) / 1e9
    present = (psutil.virtual_memory().total if device.type != "cuda" else torch.cuda.mem_get_info(device)[1]) / 1e9
    if needed > present:
        raise InputError(
            f"Training would need about {needed:,.0f} GB, and this {device.type} has {present:,.0f}. "
            f"Lower --dim (now {options.dim:,}), --batch-size or --negatives, or use fewer --views."
        )


def _n3(train: np.ndarray, entities: int) -> float:
    """More entities overfit sooner. Pairs that are linked both ways reward memory, which the penalty works against."""
    pairs = train * [1, 0, 1]
    one_way = 1 - among(pairs[:, ::-1], pairs).mean()
    return round(float(np.clip(0.04 * math.sqrt(entities / 15_000) * one_way, 0.01, 0.05)), 4)
