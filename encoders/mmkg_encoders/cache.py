"""Vectors kept on disk by the content that they were computed from: one SQLite file for each network."""

import hashlib
import json
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np
import platformdirs

log = logging.getLogger("mmkg")

SECONDS_BETWEEN_WRITES = 2.0  # a transaction waits for the disk, so one for each vector would be slow
_BYPASSED = ContextVar("bypassed", default=False)


def cache_folder() -> Path:
    return Path(os.environ.get("MMKG_CACHE") or platformdirs.user_cache_dir("mmkg")).expanduser()


@contextmanager
def bypassed() -> Iterator[None]:
    """Nothing is read or kept in the meantime."""
    token = _BYPASSED.set(True)
    try:
        yield
    finally:
        _BYPASSED.reset(token)


def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cached(
    kind: str,
    identity: Mapping[str, object],
    keys: Sequence[str],
    compute: Callable[[list[str]], Iterable[tuple[str, np.ndarray]]],
) -> dict[str, np.ndarray]:
    """The float32 vector of each key, from the disk or else from `compute`.

    `identity` holds everything but the content that decides a vector. `compute` is called only if keys are missing,
    with each of them once, and yields (key, vector) in any order. A key that it skips is absent from the result.
    """
    distinct = list(dict.fromkeys(keys))
    if _BYPASSED.get():
        return dict(compute(distinct))
    store = _Store(cache_folder() / f"{kind}-{text_hash(json.dumps(identity, sort_keys=True))[:16]}.sqlite")
    blobs = store.read(distinct)
    if missing := [key for key in distinct if key not in blobs]:
        unwritten: dict[str, bytes] = {}
        written_at = time.monotonic()
        try:
            for key, vector in compute(missing):
                blobs[key] = unwritten[key] = vector.astype("<f4").tobytes()
                if time.monotonic() - written_at > SECONDS_BETWEEN_WRITES:
                    store.write(unwritten)
                    unwritten, written_at = {}, time.monotonic()
        finally:  # Ctrl-C keeps what is finished
            store.write(unwritten)
    return {key: np.frombuffer(blob, "<f4") for key, blob in blobs.items()}


class _Store:
    """A table from key to bytes. It only saves time, so a full or read-only disk costs one warning, not the run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.warned = False

    def read(self, keys: Sequence[str]) -> dict[str, bytes]:
        blobs: dict[str, bytes] = {}
        with self._tolerating_failure(), self._transaction() as database:
            query = "SELECT key, vector FROM vectors WHERE key IN (SELECT value FROM json_each(?))"
            blobs.update(database.execute(query, [json.dumps(keys)]))
        return blobs

    def write(self, blobs: Mapping[str, bytes]) -> None:
        with self._tolerating_failure(), self._transaction() as database:
            database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", blobs.items())

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB NOT NULL)")
            yield database

    @contextmanager
    def _tolerating_failure(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            if not self.warned:
                log.warning(f"Going on without the cache {self.path} ({error}). Delete it, or set MMKG_CACHE.")
            self.warned = True
