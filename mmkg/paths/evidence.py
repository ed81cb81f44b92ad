"""What the rules that apply say of a triple, as a few numbers."""

from typing import NamedTuple

import numba
import numpy as np

from mmkg.paths.rules import Rules
from mmkg.paths.walks import BITS, Links, between, in_threads, reach, span

FEATURES = 10
LINKED, _ANY, _BEST, _ROOT, _SHORT, _TOTAL, _CARRIED, _MEAN, _ENERGY, _SECOND = range(FEATURES)
_QUERIES_AT_ONCE = 16


class Cells(NamedTuple):
    """The features of those cells of a [query, candidate] matrix that have any."""

    rows: np.ndarray
    columns: np.ndarray
    features: np.ndarray


class Evidence:
    def __init__(self, links: Links, rules: Rules, energies: np.ndarray, length: int) -> None:
        """`energies` has PTransE's ‖p − r‖ for each rule, or zeros."""
        self._links, self._length = links, length
        self._by_step = rules.steps, rules.paths, rules.trust, energies
        self._by_path = tuple(column[np.argsort(rules.paths, kind="stable")] for column in self._by_step)

    def of_ends(self, queries: np.ndarray) -> Cells:
        """For each (start, step, anything), the entities that the step's rules lead to."""

        def part(first: int) -> Cells:
            some = np.ascontiguousarray(queries[first : first + _QUERIES_AT_ONCE])
            cells, features = _of_ends(self._links, some, *self._by_step)
            return Cells(cells[:, 0] + first, cells[:, 1], features)

        return _joined(list(in_threads(part, range(0, max(1, len(queries)), _QUERIES_AT_ONCE))))

    def of_steps(self, pairs: np.ndarray) -> Cells:
        """For each (start, step, end), the steps that the paths between them speak for: all if its own is −1."""
        parts = []
        for found in between(self._links, pairs, self._length):
            cells, features = _of_steps(pairs[:, 1].copy(), *found[:3], *self._by_path)
            parts.append(Cells(cells[:, 0], cells[:, 1], features))
        return _joined(parts)


def _joined(parts: list[Cells]) -> Cells:
    return Cells(*map(np.concatenate, zip(*parts, strict=True)))


@numba.njit(nogil=True, cache=True, inline="always")
def _note(sums: np.ndarray, cell: int, path: int, trust: float, energy: float, resource: float) -> None:
    sums[cell, _SECOND] = max(sums[cell, _SECOND], min(sums[cell, _BEST], trust))
    sums[cell, _BEST] = max(sums[cell, _BEST], trust)
    if not path >> 2 * BITS:
        sums[cell, _SHORT] = max(sums[cell, _SHORT], trust)
    sums[cell, _ANY] += resource
    sums[cell, _TOTAL] += trust
    sums[cell, _CARRIED] += resource * trust
    sums[cell, _ENERGY] += resource * trust * energy


@numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _finish(sums: np.ndarray) -> np.ndarray:
    for row in sums:
        if row[_ANY]:
            row[_MEAN], row[_ENERGY] = row[_CARRIED] / row[_ANY], row[_ENERGY] / row[_ANY]
            row[_ANY], row[_ROOT], row[_SECOND] = 1, np.sqrt(row[_BEST]), np.sqrt(row[_SECOND])
            row[_TOTAL], row[_CARRIED] = np.sqrt(row[_TOTAL]), np.sqrt(row[_CARRIED])
    return sums


@numba.njit(nogil=True, cache=True)
def _with_room(cells: np.ndarray, sums: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    while len(cells) < rows:
        cells, sums = np.concatenate((cells, cells)), np.concatenate((sums, np.zeros_like(sums)))
    return cells, sums


@numba.njit(nogil=True, cache=True)
def _of_ends(
    links: Links, queries: np.ndarray, steps: np.ndarray, paths: np.ndarray, trust: np.ndarray, energies: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    entities, total = len(links.starts), 0
    resources, reached, cell_of = np.zeros(entities, np.float32), np.empty(entities, np.int32), np.full(entities, -1)
    cells, sums = np.empty((1 << 15, 2), np.int64), np.zeros((1 << 15, FEATURES), np.float32)
    for query in range(len(queries)):
        head, step, first = queries[query, 0], queries[query, 1], total
        a, b = span(steps, 0, len(steps), step)
        for rule in range(a - 1, b):  # the first round is for the head's neighbours
            count = 0
            if rule >= a:
                count = reach(links, head, paths[rule], resources, reached)
            for link in range(links.starts[head], links.starts[head + 1] * (rule < a)):
                if links.steps[link] != step and not resources[links.targets[link]]:
                    resources[links.targets[link]], reached[count] = 1, links.targets[link]
                    count += 1
            if total + count > len(cells):
                cells, sums = _with_room(cells, sums, total + count)
            for end in reached[:count]:
                if cell_of[end] < first:
                    cell_of[end], cells[total, 0], cells[total, 1] = total, query, end
                    total += 1
                if rule < a:
                    sums[cell_of[end], LINKED] = 1
                else:
                    _note(sums, cell_of[end], paths[rule], trust[rule], energies[rule], resources[end])
                resources[end] = 0
    return cells[:total], _finish(sums[:total])


@numba.njit(nogil=True, cache=True)
def _of_steps(
    asked: np.ndarray,
    pairs: np.ndarray,
    found: np.ndarray,
    resources: np.ndarray,
    steps: np.ndarray,
    paths: np.ndarray,
    trust: np.ndarray,
    energies: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    cell_of, first, total = np.full(steps.max() + 1 if len(steps) else 0, -1), 0, 0
    cells, sums = np.empty((1 << 12, 2), np.int64), np.zeros((1 << 12, FEATURES), np.float32)
    for row in range(len(pairs)):
        pair, own = pairs[row], asked[pairs[row]]
        a, b = span(paths, 0, len(paths), found[row])
        if total + b - a >= len(cells):
            cells, sums = _with_room(cells, sums, total + b - a + 1)
        if not row or pair != pairs[row - 1]:
            first, cells[total, 0], cells[total, 1] = total, pair, own
            total += own >= 0
        if own >= 0 and not found[row] >> BITS:
            sums[first, LINKED] = 1
        for rule in range(a, b):
            step = steps[rule]
            if own < 0 and cell_of[step] < first:
                cell_of[step], cells[total, 0], cells[total, 1] = total, pair, step
                total += 1
            if own < 0 or step == own:
                cell = cell_of[step] if own < 0 else first
                _note(sums, cell, paths[rule], trust[rule], energies[rule], resources[row])
    return cells[:total], _finish(sums[:total])
