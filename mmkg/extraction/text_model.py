"""Sm2r (Weston et al., 2013): a sentence scores f(mention)·r, and a pair the sum over its sentences."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from mmkg.model.views import Reading
from mmkg.options import Options
from mmkg.plugins import Plugins
from mmkg.training.side_views import make_encoder
from mmkg_datasets.sentences import NA, Sentence, find_mention
from mmkg_encoders.mentions import MentionEncoder, Span, mention_words
from mmkg_encoders.progress import progress
from mmkg_encoders.text import Text

BAG_OF_WORDS = "sm2r"
_WIDTH, _HIDDEN, _BATCH, _EPOCHS, _LEAST_STEPS = 64, 256, 256, 5, 100
_RELATIONS_LISTED = 8  # for each pair; the others are too unlikely to matter

Key = tuple[str, str, str, str, str]


def text_scores(
    train: Sequence[Sentence], asked: Sequence[Sentence], encoder_name: str, options: Options, device: torch.device
) -> pd.DataFrame:
    """Head, relation, tail, the logs of the summed and of the mean probability, and the best sentence."""
    labels: dict[Key, set[str]] = defaultdict(set)
    for one in train:
        labels[_key(one)].add(one.relation)
    classes = [NA, *sorted(set().union(*labels.values()) - {NA})]
    keys = list(dict.fromkeys(map(_key, asked)))
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(options.seed)
        reading = _reading([*labels, *keys], len(labels), encoder_name, options, device)
        truth = torch.tensor([[name in own for name in classes] for own in labels.values()], device=device)
        # A pair counts as one, however many sentences it has: most of a frequent pair's do not state its relation.
        sizes = pd.DataFrame([key[:2] for key in labels]).groupby([0, 1]).transform("size")
        relations = _train(reading, truth, torch.tensor(sizes.to_numpy(), device=device).float().rsqrt())
    vectors = reading.view(torch.zeros(len(reading.has), _WIDTH, device=device)).vectors[len(labels) :]
    found = relations(vectors).softmax(1)[:, 1:].detach().cpu().numpy()
    by_pair = pd.DataFrame(found, columns=classes[1:]).groupby([[key[end] for key in keys] for end in (0, 1)])
    parts = {"text": by_pair.sum(), "text_mean": by_pair.mean(), "sentence": by_pair.idxmax()}
    rows = pd.DataFrame({name: part.stack() for name, part in parts.items()})
    rows = (
        rows.rename_axis(["head", "tail", "relation"]).reset_index().sort_values("text", ascending=False, kind="stable")
    )
    rows = rows.groupby(["head", "tail"]).head(_RELATIONS_LISTED).reset_index(drop=True)
    logs = {name: rows[name].clip(lower=1e-9).transform("log") for name in ("text", "text_mean")}
    return rows.assign(**logs, sentence=[keys[place][-1] for place in rows["sentence"]])


def _key(one: Sentence) -> Key:
    return one.head, one.tail, one.head_mention, one.tail_mention, one.text


def _nearest_spans(head: str, tail: str, text: str) -> tuple[Span, Span]:
    choices = itertools.product(find_mention(head, text)[:20], find_mention(tail, text)[:20])
    return min(choices, key=lambda two: (two[0][0] < two[1][1] and two[1][0] < two[0][1], abs(two[0][0] - two[1][0])))


def _reading(keys: list[Key], trained: int, name: str, options: Options, device: torch.device) -> Reading:
    items: list[Any] = []
    for _, _, head, tail, text in keys:
        spans = _nearest_spans(head, tail, text)
        if name == BAG_OF_WORDS:
            items.append(mention_words(text, *spans))
        else:  # the other encoders read plain text, so words stand in for the two ends
            (a, b), (c, d) = sorted(spans)
            first, second = ("subject", "object")[:: 1 if spans[0] < spans[1] else -1]
            marked = f"{text[:a][-40:]} {first} {text[b:c]} {second} {text[d:][:40]}"
            items.append(Text(f"{head} / {tail}".replace("_", " "), marked))
    chosen = replace(options, text_encoder=name, hidden=_HIDDEN, word_vectors="")
    encoder = (
        MentionEncoder.create(items[:trained], _WIDTH)
        if name == BAG_OF_WORDS
        else make_encoder("text", items[:trained], chosen, _WIDTH, Plugins())
    )
    labels = list(map(str, range(len(items))))
    reading = Reading(encoder, dict(zip(labels, items, strict=True)), labels, device)
    encoder.calibrate(reading.inputs(reading.has[:trained].nonzero()[:, 0]))
    encoder.for_new_entities = True
    return reading


@torch.enable_grad()
def _train(reading: Reading, truth: Tensor, weights: Tensor) -> torch.nn.Linear:
    """The softmax ranks a sentence's relations above the others, NA among them, and leaves probabilities to sum."""
    relations, encoder = torch.nn.Linear(_WIDTH, truth.shape[1]).to(truth.device), reading.encoder.train()
    usable = reading.has[: len(truth)].nonzero()[:, 0]
    steps = max(_LEAST_STEPS, math.ceil(_EPOCHS * len(usable) / _BATCH)) if len(usable) else 0
    optimiser = torch.optim.Adam([*encoder.parameters(), *relations.parameters()], encoder.learning_rate, fused=True)
    with progress("Training on sentences", steps, "step") as bar:
        for step in range(steps):
            batch = usable[weights[usable].multinomial(_BATCH, replacement=True)]
            scores = relations(encoder(reading.inputs(batch), torch.zeros(_BATCH, _WIDTH, device=truth.device)))
            optimiser.param_groups[0]["lr"] = encoder.learning_rate * (1 - step / steps)
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(scores, truth[batch] / truth[batch].sum(1, keepdim=True)).backward()
            optimiser.step()
            bar.update()
    return relations
