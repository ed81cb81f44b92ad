"""Items a second through the frozen networks, with no cache."""

import argparse
import time
from itertools import chain, islice
from pathlib import Path

import mmkg
from mmkg.runtime import find_device
from mmkg.training.side_views import ENGLISH_ENCODER
from mmkg_encoders.cache import bypassed
from mmkg_encoders.frozen_images import FrozenImages
from mmkg_encoders.frozen_text import FrozenText


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark encoders", description=__doc__)
    parser.add_argument("graphs", type=Path, nargs="+")
    parser.add_argument("--items", type=int, default=2000)
    parser.add_argument("--device", default="auto")
    given = parser.parse_args()
    for graph in given.graphs:
        side = mmkg.Graph.read(graph).side
        kinds = {
            "descriptions": (FrozenText.find(ENGLISH_ENCODER, 128), side.descriptions.values()),
            "pictures": (FrozenImages.find("resnet18"), chain.from_iterable(side.images.values())),
        }
        for kind, (network, every) in kinds.items():
            if items := list(islice(dict.fromkeys(every), given.items)):
                with bypassed():
                    network.features(items[:1], device := find_device(given.device))
                    started = time.perf_counter()
                    network.features(items, device)
                print(
                    f"{graph.name}: {len(items):,} {kind}, {len(items) / (time.perf_counter() - started):,.0f} a second"
                )


if __name__ == "__main__":
    main()
