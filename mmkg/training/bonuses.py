"""Weighs evidence against the vectors' scores, on the validation triples."""

import logging
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from mmkg.evaluation.ranking import ENDS, Ranker
from mmkg.model.clues import Clues, Source
from mmkg.model.embeddings import Embeddings
from mmkg.model.predictor import Predictor
from mmkg.model.sides import COLUMN, Side
from mmkg.paths.rules import Miner
from mmkg.training.weighting import beats_noise

log = logging.getLogger("mmkg")

_SHORTLIST = 64
_LEAST_TRIPLES = 10
_SHARED_PENALTY, _OWN_PENALTY = 0.02, 1.0  # a group keeps to the weights that all share, unless it has many queries
_SIDES: dict[str, tuple[Side, ...]] = {"entity": ENDS, "relation": ("relation",)}


class Shortlists(NamedTuple):
    """For each query its likeliest candidates, the true one first. The clues' columns are places in the list."""

    scores: Tensor
    triples: Tensor
    clues: Clues

    def logits(self, weights: Tensor, scale: Tensor | float = 1.0) -> Tensor:
        cells = self.clues.rows * self.scores.shape[1] + self.clues.columns
        return (self.scores * scale).flatten().index_add(0, cells, self.clues.weighed(weights)).view_as(self.scores)


def with_evidence(model: Embeddings, valid: Ranker) -> Embeddings:
    """The model with whichever evidence it was asked to try, and valid gains from."""
    options, sources = model.options, []
    if options.evidence == "paths":
        log.info(f"Mining rules of up to {options.path_steps} steps")
        miner = Miner(model.links, model.triples["train"].cpu().numpy(), options.path_steps)
        model = replace(model, rules=miner.mine(range(2 * len(model.relations))))
        sources += [("paths", task) for task in _SIDES]
    if model.attribute_classifier:
        sources.append(("attributes", "relation"))
    gains = model.record["evidence"] = {}
    for name, task in sources if len(valid.triples) >= _LEAST_TRIPLES else ():
        predictor, groups = model.predictor_for("all"), 2 * len(model.relations)
        lists = _shortlists(valid.limited(predictor), valid, model.clues(name), _SIDES[task])
        gain = _cross_validated_gains(lists, groups)
        if len(gain) > 1 and beats_noise(gain):
            weights = _fit(lists, torch.ones_like(lists.triples, dtype=torch.bool), groups)
            model = replace(model, bonus_weights=model.bonus_weights | {f"{name}.{task}": weights})
            gains[f"{name}.{task}"] = gain.sum().item() / len(valid.triples) / len(_SIDES[task])
            log.info(f"Evidence from {name} adds {gains[f'{name}.{task}']:.3f} to the {task} MRR on valid")
    if not any(key.startswith("paths.") for key in model.bonus_weights) and model.rules is not None:
        log.info("Valid gained nothing from paths, so the scores do not use them")
        model = replace(model, rules=None)
    return model


def _shortlists(predictor: Predictor, valid: Ranker, source: Source, sides: tuple[Side, ...]) -> Shortlists:
    """A query whose answer neither the vectors nor the clues bring near the top says nothing of the weights."""
    triples, parts, count = valid.triples[predictor.scorable(valid.triples)], [], 0
    for side in sides:
        known = valid.filter(side)
        for block, scores in predictor.scores(triples, side):
            queries, answers = triples[block], triples[block, COLUMN[side], None]
            clues, true = source(queries, side), scores.gather(1, answers)
            scores[known.cells(queries)] = -torch.inf
            scores.scatter_(1, answers, true)
            size = min(_SHORTLIST, scores.shape[1])
            best = scores.topk(size).values.nan_to_num(neginf=torch.nan)
            span = (best[:, 0] - best.nanmedian(1).values).nanmean()
            hope = scores.index_put((clues.rows, clues.columns), span * clues.features.sum(1), accumulate=True)
            hope.scatter_(1, scores.topk(size // 2).indices, torch.inf)
            listed = hope.topk(size).indices
            kept = (listed == answers).any(1) & true[:, 0].isfinite()
            listed = listed.gather(1, (listed != answers).byte().argsort(dim=1, stable=True))
            places = torch.full_like(scores, -1, dtype=torch.int8)
            places.scatter_(1, listed, torch.arange(size).to(places).expand_as(listed))
            columns = places[clues.rows, clues.columns].long()
            used = ((columns >= 0) & kept[clues.rows]).nonzero()[:, 0]
            rows = (kept.cumsum(0) - 1 + count)[clues.rows[used]]
            relative = (scores.gather(1, listed) - true).clamp_min(-1e4)
            parts.append((relative[kept], block[kept], rows, columns[used], clues.groups[used], clues.features[used]))
            count += int(kept.sum())
    if not parts:
        none = triples[:0, 0]
        return Shortlists(none.float()[:, None], none, Clues(none, none, none, none.float()[:, None]))
    scores, numbers, *columns_of_clues = map(torch.cat, zip(*parts, strict=True))
    return Shortlists(scores, numbers, Clues(*columns_of_clues))


def _cross_validated_gains(lists: Shortlists, groups: int) -> Tensor:
    """In each query's reciprocal rank, under weights that were fitted on the other half of the triples."""

    def reciprocal_ranks(logits: Tensor) -> Tensor:
        return 1 / (1 + (logits[:, 1:] >= logits[:, :1]).sum(1))

    gains = -reciprocal_ranks(lists.scores)
    for half in (lists.triples % 2 == 0, lists.triples % 2 == 1):
        gains += reciprocal_ranks(lists.logits(_fit(lists, ~half, groups))) * half
    return gains


@torch.enable_grad()
def _fit(lists: Shortlists, chosen: Tensor, groups: int) -> Tensor:
    """[group, feature], in the units of the scores: the softmax regression of the chosen queries' answers."""
    clues, width = lists.clues, lists.clues.features.shape[1]
    clues = Clues(*(part[chosen[clues.rows]] for part in clues))
    lists = Shortlists(lists.scores[chosen], chosen, clues._replace(rows=(chosen.cumsum(0) - 1)[clues.rows]))
    if not len(clues.rows):
        return clues.features.new_zeros(groups, width)
    unit = 1 / lists.scores[lists.scores > -1e4].std(correction=0).clamp_min(1e-6)
    # Each group's weights are scaled by its size, without which L-BFGS would crawl.
    own_scale = (1 + clues.groups.bincount(minlength=groups)[:, None] / lists.scores.shape[1] / 20).rsqrt()
    shared_scale = (1 + len(lists.scores) / 20) ** -0.5
    log_scale, shared, own = (clues.features.new_zeros(s).requires_grad_() for s in (1, width, (groups, width)))
    optimiser = torch.optim.LBFGS([log_scale, shared, own], max_iter=40, line_search_fn="strong_wolfe")

    def parts() -> tuple[Tensor, Tensor, Tensor]:
        return (log_scale * shared_scale / 4).exp() * unit, shared * shared_scale, own * own_scale

    def loss() -> Tensor:
        optimiser.zero_grad()
        scale, common, offsets = parts()
        logits = lists.logits(common + offsets, scale)
        total = cross_entropy(logits, logits.new_zeros(len(logits), dtype=torch.long), reduction="sum")
        total = total + _SHARED_PENALTY * common.square().sum() + _OWN_PENALTY * offsets.square().sum()
        total = total + (scale / unit).log().square().sum()  # beside useless vectors, the weights would have no bound
        total.backward()
        return total

    optimiser.step(loss)
    scale, common, offsets = parts()
    return ((common + offsets) / scale).detach()
