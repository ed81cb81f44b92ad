"""Rules of the form: where this path leads from x to y, so does that step.

A rule's support is the number of such pairs that the step links too. Its confidence is their share among the pairs
whose x has the step to anything, since the graph says nothing of the others (Galárraga et al., 2013).
"""

from collections.abc import Iterable
from typing import NamedTuple

import numba
import numpy as np

from mmkg.paths.walks import Links, directed, in_threads, paths_of, reach, span, unpacked
from mmkg_encoders.progress import progress

_EXAMPLES = 500  # triples of a step, whose paths are its candidates
_CANDIDATES, _KEPT = 400, 150
_HEADS, _PAIRS = 3000, 10_000  # counting stops at either
_MOST_PAIRS = 1_000_000
_DOUBT = 5  # pairs that count against every rule, so that two of two is not certainty
_LEAST_SUPPORT, _LEAST_TRUST = 2, 0.002


class Rules(NamedTuple):
    """Sorted by step, and within it from the most trusted."""

    steps: np.ndarray
    paths: np.ndarray
    support: np.ndarray
    pairs: np.ndarray

    @property
    def trust(self) -> np.ndarray:
        return (self.support / (self.pairs + _DOUBT)).astype(np.float32)

    @property
    def merit(self) -> np.ndarray:
        """For a reader: of two rules that are about as good, the shorter says more."""
        return self.trust * 0.9 ** (unpacked(self.paths) >= 0).sum(1)

    def are_sound(self, relations: int) -> bool:
        """The kernels trust them."""
        is_table = {column.shape for column in self} == {(len(self.steps),)}
        return is_table and bool(((self.steps >= 0) & (self.steps < 2 * relations)).all())

    def only(self, chosen: np.ndarray | slice) -> Rules:
        return Rules(*(column[chosen] for column in self))


class Miner:
    """A step's rules depend on the triples alone, not on which other steps are mined."""

    def __init__(self, links: Links, triples: np.ndarray, length: int) -> None:
        self._links, self._length = links, length
        self._triples = triples[np.argsort(triples[:, 1], kind="stable")]
        self._relations = self._triples[:, 1].copy()

    def mine(self, steps: Iterable[int]) -> Rules:
        parts, steps = [Rules(*np.empty((4, 0), np.int64))], sorted(steps)
        with progress("Mining rules", len(steps)) as bar:
            for part in in_threads(self._of_step, steps):
                parts.append(part)
                bar.update()
        return Rules(*map(np.concatenate, zip(*parts, strict=True)))

    def recounted(self, rules: Rules) -> Rules:
        """Over the whole graph, unless a rule links over a million pairs. `mine` stops far sooner."""

        def count(step: int) -> None:
            own, heads = (
                rules.steps == step,
                np.random.default_rng(step).permutation(np.unique(self._examples(step)[:, 0])),
            )
            support[own], pairs[own] = _count(self._links, heads, step, rules.paths[own], _MOST_PAIRS)

        support, pairs = np.empty((2, len(rules.steps)), np.int64)
        list(in_threads(count, np.unique(rules.steps).tolist()))
        return rules._replace(support=support, pairs=pairs)

    def _examples(self, step: int) -> np.ndarray:
        first, last = self._relations.searchsorted([step // 2, step // 2 + 1])
        return directed(self._triples[first:last], step % 2 == 1)

    def _of_step(self, step: int) -> Rules:
        examples, random = self._examples(step), np.random.default_rng(step)
        chosen = random.permutation(len(examples))[:_EXAMPLES]
        found = paths_of(self._links, examples, chosen[np.argsort(examples[chosen, 0])], self._length)
        paths, places, counts = np.unique(found.paths, return_inverse=True, return_counts=True)
        # A path that spreads thinly is common but says little.
        promise = np.bincount(places, np.sqrt(found.resources), len(paths)) * (counts >= _LEAST_SUPPORT)
        paths = paths[np.argsort(-promise, kind="stable")[: min(_CANDIDATES, np.count_nonzero(promise))]]
        heads = random.permutation(np.unique(examples[:, 0]))[:_HEADS]
        rules = Rules(np.full(len(paths), step), paths, *_count(self._links, heads, step, paths, _PAIRS))
        rules = rules.only((rules.support >= _LEAST_SUPPORT) & (rules.trust >= _LEAST_TRUST))
        return rules.only(np.argsort(-rules.trust, kind="stable")[:_KEPT])


@numba.njit(nogil=True, cache=True)
def _count(links: Links, heads: np.ndarray, step: int, paths: np.ndarray, enough: int) -> np.ndarray:
    """[2, path]: the support, and all the pairs."""
    counts, resources = np.zeros((2, len(paths)), np.int64), np.zeros(len(links.starts), np.float32)
    reached = np.empty(len(links.starts), np.int32)
    for head in heads:
        first, last = span(links.steps, links.starts[head], links.starts[head + 1], step)
        for rule in range(len(paths)):
            count = reach(links, head, paths[rule], resources, reached) if counts[1, rule] < enough else 0
            if count:
                counts[1, rule] += count
                for tail in links.targets[first:last]:
                    counts[0, rule] += resources[tail] > 0
                for end in reached[:count]:
                    resources[end] = 0
    return counts
