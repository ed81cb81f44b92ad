"""Knowledge graph embeddings that fuse triples with descriptions, pictures, types, attributes and paths.

graph = mmkg.Graph.read("my-graph/")
model = mmkg.train(graph)
model.predict(head="Portugal", relation="borders")
"""

import logging
import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmkg.api.making import load, train
    from mmkg.api.model import Model
    from mmkg.demo import demo_graph
    from mmkg.scoring.base import Distance, Scorer
    from mmkg.server import create_app, serve
    from mmkg.training.stopping import Interrupted
    from mmkg.transformer import EntityVectors
    from mmkg.tuning import tune
    from mmkg_datasets.errors import InputError
    from mmkg_datasets.graph import Graph
    from mmkg_datasets.profile import profile as inspect
    from mmkg_encoders.base import Encoder, Ragged
    from mmkg_encoders.errors import EncoderError

__all__ = [
    "Distance",
    "Encoder",
    "EncoderError",
    "EntityVectors",
    "Graph",
    "InputError",
    "Interrupted",
    "Model",
    "Ragged",
    "Scorer",
    "create_app",
    "demo_graph",
    "inspect",
    "load",
    "serve",
    "train",
    "tune",
]

# Names are imported on first use, so that `mmkg --help` and `inspect` do not wait for torch.
_HOMES = {
    "Distance": "mmkg.scoring.base.Distance",
    "Encoder": "mmkg_encoders.base.Encoder",
    "EncoderError": "mmkg_encoders.errors.EncoderError",
    "EntityVectors": "mmkg.transformer.EntityVectors",
    "Graph": "mmkg_datasets.graph.Graph",
    "InputError": "mmkg_datasets.errors.InputError",
    "Interrupted": "mmkg.training.stopping.Interrupted",
    "Model": "mmkg.api.model.Model",
    "Ragged": "mmkg_encoders.base.Ragged",
    "Scorer": "mmkg.scoring.base.Scorer",
    "create_app": "mmkg.server.create_app",
    "demo_graph": "mmkg.demo.demo_graph",
    "inspect": "mmkg_datasets.profile.profile",
    "load": "mmkg.api.making.load",
    "serve": "mmkg.server.serve",
    "train": "mmkg.api.making.train",
    "tune": "mmkg.tuning.tune",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mmkg' has no attribute {name!r}")
    module, _, attribute = _HOMES[name].rpartition(".")
    return getattr(import_module(module), attribute)


def __dir__() -> list[str]:
    return __all__


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(self.format(record), file=sys.stderr)


_log = logging.getLogger("mmkg")
_log.addHandler(_AboveProgressBars())
_log.setLevel(_log.level or logging.INFO)
_log.propagate = False

# By default an idle OpenMP thread spins for milliseconds, and beside a busy process it takes the core that its
# partner needs. OpenMP reads this once, when torch is imported.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")
os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")  # what Apple's GPU lacks runs on the processor
