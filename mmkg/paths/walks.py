"""Path-constraint resource allocation (PCRA; Lin et al., 2015).

A step is 2r along relation r, or 2r + 1 against it. A path is up to three steps, packed into one number. Its resource
is what reaches the tail if every entity on the way splits its own evenly among its successors. A walk visits no entity
twice, so a longer path never uses a link between its two ends.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numba
import numpy as np
import torch

BITS = 21  # of each step in a path; zero stands for none
MASK = (1 << BITS) - 1
WIDEST = 1000  # a walk of three steps is dropped once it carries less than one part in so many
_MOST_PREFIXES = 1 << 20  # walks of two steps from one head
_SLOTS = 1 << 17  # a pair keeps half as many paths
_PAIRS_AT_ONCE = 1024


class Links(NamedTuple):
    """Every triple but a self-loop, in both directions. An entity's links are `starts[e] : starts[e + 1]`."""

    starts: np.ndarray
    steps: np.ndarray
    targets: np.ndarray
    """The links that leave an entity, by step."""
    sources: np.ndarray
    arriving_steps: np.ndarray
    fans: np.ndarray
    """The links that arrive at it, by source, each with the number of successors that its source has on that step."""

    @classmethod
    def of(cls, triples: np.ndarray, entities: int) -> Links:
        head, relation, tail = triples[triples[:, 0] != triples[:, 2]].T
        sources, steps, targets = np.r_[head, tail], np.r_[2 * relation, 2 * relation + 1], np.r_[tail, head]
        leaving = np.argsort(runs := sources << BITS | steps, kind="stable")
        sources, steps, targets = sources[leaving], steps[leaving], targets[leaving]
        sizes = np.unique(runs, return_counts=True)[1]
        arriving = np.argsort(targets << 32 | sources, kind="stable")
        columns = steps, targets, sources[arriving], steps[arriving], sizes.repeat(sizes)[arriving]
        return cls(sources.searchsorted(np.arange(entities + 1)), *(column.astype(np.int32) for column in columns))


class Found(NamedTuple):
    """A row for each path of each pair."""

    pairs: np.ndarray
    paths: np.ndarray
    resources: np.ndarray
    via: np.ndarray
    """[row, 2]: the entities inside the walk that carries most, or −1."""


def unpacked(paths: np.ndarray) -> np.ndarray:
    """[path, 3] steps, filled with −1."""
    return (paths[..., None] >> BITS * np.arange(3) & MASK) - 1


def directed(triples: np.ndarray, is_reversed: bool = False) -> np.ndarray:
    """Triples as (start, step, end)."""
    return (triples[:, ::-1] if is_reversed else triples) * [1, 2, 1] + [0, is_reversed, 0]


def in_threads[Job, Result](work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """In order, and only a few jobs ahead of the reader, which bounds the memory."""
    with ThreadPoolExecutor(count := torch.get_num_threads()) as pool:
        yield from pool.map(work, jobs, buffersize=4 * count)


def between(links: Links, pairs: np.ndarray, length: int, floor: float = 0.0) -> Iterator[Found]:
    """In parts, the paths from start to end of each (start, step, end), but for that step itself.

    Only those are listed that carry at least the share `floor` of all that reaches the end.
    """
    order = np.argsort(pairs[:, 0], kind="stable")
    parts = np.array_split(order, 1 + len(order) // _PAIRS_AT_ONCE)
    return in_threads(lambda part: paths_of(links, pairs, part, length, floor), parts)


def paths_of(links: Links, pairs: np.ndarray, chosen: np.ndarray, length: int, floor: float = 0.0) -> Found:
    rows, resources = _between(links, np.ascontiguousarray(pairs[chosen]), length, floor)
    return Found(chosen[rows[:, 0]], rows[:, 1].copy(), resources.copy(), rows[:, 2:].astype(np.int32))


@numba.njit(nogil=True, cache=True, inline="always")
def span(values: np.ndarray, low: int, high: int, wanted: int) -> tuple[int, int]:
    """Where `wanted` is among the sorted `values[low:high]`."""
    return _first(values, low, high, wanted), _first(values, low, high, wanted + 1)


@numba.njit(nogil=True, cache=True)
def _first(values: np.ndarray, low: int, high: int, least: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if values[middle] < least else (low, middle)
    return low


@numba.njit(nogil=True, cache=True, error_model="numpy")
def reach(links: Links, head: int, path: int, resources: np.ndarray, reached: np.ndarray) -> int:
    """Add a path's resource to the zeros of `resources`, list where it went in `reached`, and count those."""
    starts, steps, targets, count = links.starts, links.steps, links.targets, 0
    first, second, third = (path & MASK) - 1, (path >> BITS & MASK) - 1, (path >> 2 * BITS) - 1
    a, b = span(steps, starts[head], starts[head + 1], first)
    for i in range(a, b):
        near = targets[i]
        c, d = (i, i + 1) if second < 0 else span(steps, starts[near], starts[near + 1], second)
        if third >= 0 and (b - a) * (d - c) > WIDEST:
            continue
        for j in range(c, d):
            far = targets[j]
            e, f = (j, j + 1) if third < 0 else span(steps, starts[far], starts[far + 1], third)
            fan = (b - a) * (d - c) * (f - e)
            if far == head or (third >= 0 and fan > WIDEST):
                continue
            for k in range(e, f):
                end = targets[k]
                if end != head and (third < 0 or end != near):
                    if not resources[end]:
                        reached[count] = end
                        count += 1
                    resources[end] += 1 / fan
    return count


_END, _VIA, _PATH, _FAN, _NEXT = range(5)


@numba.njit(nogil=True, cache=True)
def _prefixes(links: Links, head: int, length: int, walks: np.ndarray, last: np.ndarray) -> int:
    """List the walks from the head that lack their last step. Those with one end are chained from `last[end]`."""
    starts, steps, targets = links.starts, links.steps, links.targets
    walks[0, _END], walks[0, _VIA], walks[0, _PATH], walks[0, _FAN], walks[0, _NEXT] = head, -1, 0, 1, -1
    last[head], count, done = 0, 1, 0
    for depth in range(length - 1):
        shorter, done = range(done, count), count
        for walk in shorter:
            start, b = walks[walk, _END], starts[walks[walk, _END]]
            while b < starts[start + 1]:
                a, b = b, _first(steps, b, starts[start + 1], steps[b] + 1)
                fan = walks[walk, _FAN] * (b - a)
                if depth and (fan > WIDEST or count + b - a > len(walks)):
                    continue
                for end in targets[a:b]:
                    if end != head:
                        walks[count, _END], walks[count, _VIA] = end, start if depth else -1
                        walks[count, _PATH] = walks[walk, _PATH] | (steps[a] + 1) << BITS * depth
                        walks[count, _FAN], walks[count, _NEXT], last[end] = fan, last[end], count
                        count += 1
    return count


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _between(links: Links, pairs: np.ndarray, length: int, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """The walks from a head are listed once, and each of its tails meets them with its own last step."""
    starts, sources = links.starts, links.sources
    widest = 0
    for head in pairs[:, 0]:
        widest = max(widest, starts[head + 1] - starts[head])
    walks, last = np.empty((1 + widest + _MOST_PREFIXES, 5), np.int64), np.full(len(starts), -1, np.int32)
    keys, used, sums = np.zeros(_SLOTS, np.int64), np.empty(_SLOTS, np.int64), np.empty(_SLOTS)
    best, meetings = np.empty((_SLOTS, 2), np.int64), np.empty(len(sources), np.int64)
    rows, resources, total, count = np.empty((_SLOTS, 4), np.int64), np.empty(_SLOTS, np.float32), 0, 0
    for pair in range(len(pairs)):
        head, own, tail = pairs[pair, 0], pairs[pair, 1], pairs[pair, 2]
        if not pair or head != pairs[pair - 1, 0]:
            for walk in range(count):
                last[walks[walk, _END]] = -1
            count = _prefixes(links, head, length, walks, last)
        met, kinds, arrived = 0, 0, 0.0
        if 16 * count < starts[tail + 1] - starts[tail]:  # the tail is a hub: search its links, and do not scan them
            for walk in range(count):
                if last[walks[walk, _END]] == walk:
                    a, b = span(sources, starts[tail], starts[tail + 1], walks[walk, _END])
                    for link in range(a, b):
                        meetings[met] = link
                        met += 1
        else:
            for link in range(starts[tail], starts[tail + 1]):
                meetings[met] = link
                met += last[sources[link]] >= 0
        for link in meetings[: met * (head != tail)]:
            step, following = links.arriving_steps[link], last[sources[link]] + 0
            while following >= 0:
                walk, following = following, walks[following, _NEXT]
                depth, fan = (walk > 0) + (walks[walk, _VIA] >= 0), walks[walk, _FAN] * links.fans[link]
                if (depth == 0 and step == own) or (depth == 2 and (fan > WIDEST or walks[walk, _VIA] == tail)):
                    continue
                path = walks[walk, _PATH] | (step + 1) << BITS * depth
                slot = (path * 0x2545F4914F6CDD1D >> 40) & (_SLOTS - 1)
                while keys[slot] and keys[slot] != path:
                    slot = (slot + 1) & (_SLOTS - 1)
                if not keys[slot]:
                    if 2 * kinds >= _SLOTS:
                        continue
                    keys[slot], sums[slot], best[slot, 0], used[kinds] = path, 0, fan + 1, slot
                    kinds += 1
                if fan < best[slot, 0]:
                    best[slot, 0], best[slot, 1] = fan, walk
                sums[slot] += 1 / fan
                arrived += 1 / fan
        if total + kinds > len(rows):
            rows, resources = np.concatenate((rows, rows)), np.concatenate((resources, resources))
        for slot in used[:kinds]:
            if sums[slot] >= floor * arrived:
                walk = best[slot, 1]
                via, end = walks[walk, _VIA], walks[walk, _END] if walk else -1
                rows[total, 0], rows[total, 1], resources[total] = pair, keys[slot], sums[slot]
                rows[total, 2], rows[total, 3] = (via, end) if via >= 0 else (end, -1)
                total += 1
            keys[slot] = 0
    return rows[:total], resources[:total]
