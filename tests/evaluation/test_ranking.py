import pytest
import torch

from mmkg.evaluation import ranking
from mmkg.model.known import KnownAnswers
from mmkg.model.sides import COLUMN

SIZE = 9


def mean_place(scores, answer, left_out):
    order = sorted((score for place, score in enumerate(scores) if place not in left_out), reverse=True)
    places = [place for place, score in enumerate(order, 1) if score == scores[answer]]
    return sum(places) / len(places)


@pytest.mark.parametrize("side", COLUMN)
def test_the_kernel_and_its_twin_give_ties_the_mean_rank(device, side, seeded):
    known, column = torch.randint(SIZE, (300, 3)).unique(dim=0), COLUMN[side]
    queries = torch.cat([known[::7], torch.randint(SIZE, (20, 3))])  # an answer need not be in the filter
    scores = torch.tensor([-torch.inf, -1, 0, 2])[torch.randint(4, (len(queries), SIZE))]
    scores[0] = 0
    wanted = []
    for query, line in zip(queries, scores.tolist(), strict=True):
        differs = known != query
        others = known[differs[:, column] & (differs.sum(1) == 1), column].tolist()
        wanted.append([mean_place(line, query[column], left_out) for left_out in ([], others)])

    queries, scores, answers = queries.to(device), scores.to(device), KnownAnswers(known.to(device), side)
    blocks = ((block, scores[block]) for block in torch.randperm(len(queries)).to(device).split(16))
    assert ranking.rank(blocks, queries, side, answers).tolist() == wanted
    assert ranking._rank_in_torch(scores, queries[:, column], *answers.cells(queries)).tolist() == wanted


@pytest.mark.parametrize("value", [0.0, torch.nan, torch.inf])
def test_scores_that_say_nothing_rank_in_the_middle(value, device):
    triples = torch.tensor([[0, 0, 1], [2, 0, 3]], device=device)
    blocks = iter([(torch.arange(2, device=device), torch.full((2, 101), value, device=device))])
    assert ranking.rank(blocks, triples, "tail", KnownAnswers(triples, "tail")).unique().tolist() == [51]
