"""A run's progress on disk.

Every choice of a run follows from its data and its seed. So a resumed run simply starts again, and each stage skips
the steps that its file holds.
"""

import hashlib
import json
import logging
import math
import shutil
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from mmkg.model.embeddings import Embeddings
from mmkg.model.folder import flush
from mmkg.options import Options
from mmkg_datasets.attributes import facts
from mmkg_datasets.errors import InputError
from mmkg_datasets.graph import Graph
from mmkg_encoders.cache import file_hash

log = logging.getLogger("mmkg")

_RUN = "run.json"
_FREE_TO_CHANGE = ("threads", "device", "checkpoint_seconds")
_TRAINING_PER_WRITING = 20  # at least, in seconds

State = tuple[dict[str, Tensor], dict[str, Any]]


def unfinished_options(folder: Path) -> dict[str, Any]:
    """Those that the run in this folder was given, if there is one."""
    return json.loads((folder / _RUN).read_bytes())["options"] if (folder / _RUN).exists() else {}


def fingerprint(graph: Graph, earlier: Embeddings | None) -> str:
    """Of all that training reads."""
    side, digest = graph.side, hashlib.sha256(graph.fingerprint().encode())
    pictures = {label: list(map(file_hash, paths)) for label, paths in side.images.items()}
    typing = graph.typing_train, graph.typing_test, graph.relation_types
    more = side.attributes, sorted(side.numeric), facts(graph.attributes.get("attributes_test")), graph.sentences.pairs
    digest.update(
        json.dumps([side.names, side.descriptions, side.types, typing, pictures, list(side.features), more]).encode()
    )
    for numbers in (*side.features.values(), *([earlier.relation_vectors.cpu().numpy()] if earlier else [])):
        digest.update(numbers.tobytes())
    return digest.hexdigest()


class Checkpoints:
    def __init__(
        self, folder: Path | None, options: Options, fingerprint: Callable[[], str], insists: bool, writes: bool = True
    ) -> None:
        """A checkpoint of another run is an error if the caller `insists` on resuming, and else is replaced in time."""
        self._folder, self._fingerprint, self._writes = folder, cache(fingerprint), writes
        self._options = json.loads(json.dumps(asdict(options)))
        self._gap = options.checkpoint_seconds if folder and writes else math.inf
        self._last, self._is_ours = time.monotonic(), False
        if folder is None or not (folder / _RUN).exists():
            if insists:
                log.info("There is no checkpoint, so training starts from the beginning.")
        elif not (difference := self._difference(json.loads((folder / _RUN).read_bytes()))):
            self._is_ours = True
            log.info("Resuming from the checkpoint of an unfinished run")
        elif insists:
            raise InputError(f"Cannot resume: {difference}. Leave out --resume to start anew.")
        else:
            log.warning(f"Starting anew, since {difference}. This run's first checkpoint will replace that one's.")

    def is_due(self, sooner: float = 1) -> bool:
        return time.monotonic() - self._last >= self._gap / sooner

    def read(self, stage: int) -> State | None:
        if not (self._folder and self._is_ours and (file := self._folder / f"{stage}.safetensors").exists()):
            return None
        try:
            with safe_open(file, "pt") as saved:
                return {name: saved.get_tensor(name) for name in saved.offset_keys()}, json.loads(
                    saved.metadata()["about"]
                )
        except SafetensorError:
            log.warning(f"{file} is damaged, so its stage is trained again.")
            return None

    def write(self, stage: int, state: State) -> None:
        """A failure costs a warning, not the run."""
        if self._folder is None or not self._writes:
            return
        started, part = time.monotonic(), self._folder / "part"
        try:
            if not self._is_ours:
                self.discard()
                self._folder.mkdir()
                part.write_text(json.dumps({"options": self._options, "data": self._fingerprint()}))
                self._commit(part, _RUN)
                self._is_ours = True
            tensors = {name: tensor.cpu().contiguous() for name, tensor in state[0].items()}
            save_file(tensors, part, {"about": json.dumps(state[1])})
            self._commit(part, f"{stage}.safetensors")
        except (OSError, SafetensorError) as error:
            log.warning(f"Going on without a new checkpoint: {error}")
            part.unlink(missing_ok=True)
        self._last = time.monotonic()
        self._gap = self._gap and max(self._gap, _TRAINING_PER_WRITING * (self._last - started))

    def discard(self) -> None:
        if self._folder and self._writes:
            (self._folder / _RUN).unlink(missing_ok=True)  # first, so that the rest counts for nothing
            shutil.rmtree(self._folder, ignore_errors=True)

    @staticmethod
    def _commit(part: Path, name: str) -> None:
        flush(part)
        part.replace(part.with_name(name))

    def _difference(self, run: dict[str, Any]) -> str:
        for name, value in self._options.items():
            if name not in _FREE_TO_CHANGE and run["options"].get(name) != value:
                return f"the unfinished run was given another {name}"
        return "" if run["data"] == self._fingerprint() else "the data has changed since the unfinished run"
