"""What a run takes from the graph's attributes, and which values it must not see."""

import logging
from collections import Counter, defaultdict

import pandas as pd

from mmkg.model.attributes import Values
from mmkg.model.embeddings import Embeddings
from mmkg.options import Options
from mmkg_datasets.attributes import Fact, by_entity, facts
from mmkg_datasets.errors import counted, examples
from mmkg_datasets.graph import Graph
from mmkg_datasets.splits import MOST_HELD_TRIPLES
from mmkg_encoders.attributes import Bins

log = logging.getLogger("mmkg")

_MOST_VALUES, _MOST_VALUES_EACH = 10_000, 1000


class Attributes:
    """`shown` has each entity's row without the values that are held out, as `valid` or as the `values`' test."""

    def __init__(self, graph: Graph, options: Options, earlier: Embeddings | None) -> None:
        given = facts(graph.attributes.get("attributes_test"))
        rows = [(entity, *pair) for entity, row in graph.side.attributes.items() for pair in row]
        learned = earlier.attribute_classifier.values if earlier and earlier.attribute_classifier else None
        share = 0 if options.all else min(options.hold_out_triples, MOST_HELD_TRIPLES / max(1, len(rows)))
        # A value's lot follows from its content, so a grown graph holds out the same ones.
        lots = pd.util.hash_pandas_object(pd.DataFrame(rows), index=False, hash_key=f"{options.seed:016}") / 2**64
        parts: dict[str, list[Fact]] = {"train": given * options.all, "valid": [], "test": given * (not options.all)}
        hidden = set(parts["test"])
        for fact, lot in zip(rows, lots.tolist(), strict=True):
            part = "valid" if lot < share else "test" if lot > 1 - share and not given else "train"
            if part == "test" and learned and learned.has(*fact):
                part = "train"
            parts[part] += [fact] * (fact not in hidden)
        self.shown, self.valid = by_entity(parts["train"]), parts["valid"]
        bins = learned.bins if learned else Bins.fit(self.shown.values(), graph.side.numeric)
        self.values = Values(_classes(parts["train"], bins), bins, {}, parts["test"])
        self.values.known = {label: ids for label, row in self.shown.items() if (ids := self.values.ids(row))}
        if self.valid or parts["test"]:
            log.info(
                f"Held out attribute values: {len(self.valid):,} for validation and {len(parts['test']):,} for testing."
            )


def _classes(train: list[Fact], bins: Bins) -> list[tuple[str, str]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for _, attribute, text in train:
        if (value := bins.value(attribute, text)) is not None:
            counts[attribute][value] += 1
    unique = [a for a, own in counts.items() if a not in bins.edges and len(own) > max(20, 0.8 * own.total())]
    if unique:
        log.info(
            f"Not predicted, as nearly every value is unique: {counted(len(unique), 'attribute')} ({examples(unique)})."
        )
    kept = Counter(
        {(a, v): n for a in sorted(counts.keys() - unique) for v, n in counts[a].most_common(_MOST_VALUES_EACH)}
    )
    return sorted(pair for pair, _ in kept.most_common(_MOST_VALUES))
