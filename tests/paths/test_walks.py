"""PCRA, rules and their features, against brute force on small random graphs."""

from collections import defaultdict

import numpy as np
import pytest

from mmkg.paths.evidence import Evidence
from mmkg.paths.rules import Miner
from mmkg.paths.walks import Links, between, directed, unpacked

ENTITIES, RELATIONS = 14, 3


@pytest.fixture(params=range(3))
def triples(request):
    random = np.random.default_rng(request.param)
    return np.unique(random.integers([ENTITIES, RELATIONS, ENTITIES], size=(60, 3)), axis=0)


def brute_force(triples, length):
    """By (head, tail), each path's resource."""
    successors, found = defaultdict(set), defaultdict(lambda: defaultdict(float))
    for head, relation, tail in triples.tolist():
        if head != tail:
            successors[head, 2 * relation].add(tail)
            successors[tail, 2 * relation + 1].add(head)

    def walk(visited, path, resource):
        for step in range(2 * RELATIONS) if len(path) < length else ():
            for end in (ends := successors[visited[-1], step]) - set(visited):
                found[visited[0], end][(*path, step)] += resource / len(ends)
                walk([*visited, end], (*path, step), resource / len(ends))

    for head in range(ENTITIES):
        walk([head], (), 1.0)
    return found


def steps_of(path):
    return tuple(step for step in unpacked(np.array(path)).tolist() if step >= 0)


def listed(links, pairs, length, floor=0.0):
    found = defaultdict(dict)
    for part in between(links, pairs, length, floor):
        for pair, path, resource in zip(*part[:3], strict=True):
            found[pair][steps_of(path)] = float(resource)
    return found


@pytest.mark.parametrize("length", [1, 2, 3])
def test_pcra_equals_brute_force(triples, length):
    pairs = np.array([(h, -1, t) for h in range(ENTITIES) for t in range(ENTITIES)])[::-1]
    found, wanted = listed(Links.of(triples, ENTITIES), pairs, length), brute_force(triples, length)
    for number, (head, _, tail) in enumerate(pairs.tolist()):
        assert found[number] == pytest.approx(dict(wanted[head, tail]))


def test_a_triple_is_never_evidence_for_itself(triples):
    links = Links.of(triples, ENTITIES)
    found = listed(links, directed(triples), 3)
    for place in range(0, len(triples), 6):
        head, _, tail = triples[place].tolist()
        assert found[place].keys() == brute_force(np.delete(triples, place, 0), 3)[head, tail].keys()


def test_the_floor_is_a_share_of_the_pair(triples):
    links, pairs = Links.of(triples, ENTITIES), directed(triples)
    everything, kept = listed(links, pairs, 3), listed(links, pairs, 3, 0.093)
    for pair, paths in everything.items():
        assert kept[pair].keys() == {path for path, own in paths.items() if own >= 0.093 * sum(paths.values())}


def test_a_hub_is_exact_in_two_steps_and_dropped_in_three():
    leaves = np.arange(1, 50_001)
    triples = np.r_[np.stack([leaves, 0 * leaves, 0 * leaves], 1), [[2, 1, 50_001], [1, 2, 2]]]
    found = listed(Links.of(triples, 50_002), np.array([[1, -1, 3], [1, -1, 0], [3, -1, 50_001]]), 3)
    assert found[0] == pytest.approx({(0, 1): 1 / 50_000})
    assert found[1] == {(0,): 1, (4, 0): 1}
    assert not found[2]


def test_support_and_confidence_equal_brute_force(triples):
    rules, paths = Miner(Links.of(triples, ENTITIES), triples, 3).mine(range(6)), brute_force(triples, 3)
    assert len(rules.steps) > 50
    for step, path, support, pairs in zip(*rules, strict=True):
        true = {(head, tail) for head, own, tail in directed(triples, step % 2 == 1).tolist() if own == step}
        heads = {head for head, _ in true}
        body = {pair for pair, own in paths.items() if steps_of(path) in own and pair[0] in heads}
        assert (support, pairs) == (len(body & true), len(body))
        assert steps_of(path) != (step,)


def test_walking_from_the_head_and_meeting_in_the_middle_agree(triples):
    links = Links.of(triples, ENTITIES)
    rules = Miner(links, triples, 3).mine(range(6))
    evidence = Evidence(links, rules, np.linspace(0, 1, len(rules.steps), dtype=np.float32), 3)
    every = np.array([(h, step, t) for h in range(ENTITIES) for step in range(6) for t in range(ENTITIES)])
    forward, pairwise = np.zeros((2, len(every), evidence.of_ends(every[:1]).features.shape[1]))
    cells = evidence.of_ends(every[::ENTITIES])
    forward[cells.rows * ENTITIES + cells.columns] = cells.features
    cells = evidence.of_steps(every)
    pairwise[cells.rows] = cells.features
    assert forward.any(0).all()
    np.testing.assert_allclose(forward, pairwise, atol=1e-5)
