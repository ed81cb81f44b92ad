"""Train TransE (L1) with PyKEEN, and optionally time its filtered ranking of the test set."""

import gc
import time

import numpy as np
import torch
from peer import Graph, argument_parser, read_graph, save_run, transe_l1_weights
from pykeen.evaluation import RankBasedEvaluator
from pykeen.losses import NSSALoss
from pykeen.models import TransE
from pykeen.training import SLCWATrainingLoop
from pykeen.triples import CoreTriplesFactory

NEGATIVES = 16
MARGIN = 5
LEARNING_RATE = 0.01
BATCH_SIZE = 2048
# Ranking builds a batch × entities × dim tensor, and is fastest while that is small.
RANKING_BATCH_SIZE = 4
# Small batches fragment the heap, past 20 GB in one long call, so the test set goes in parts.
RANKED_IN_ONE_CALL = 500


def train(graph: Graph, dim: int, epochs: int, seed: int, device: str) -> tuple[TransE, float]:
    """The trained model, and the time that its training loop took."""
    triples = CoreTriplesFactory.create(torch.from_numpy(graph.train), len(graph.entities), len(graph.relations))
    model = TransE(
        triples_factory=triples,
        embedding_dim=dim,
        scoring_fct_norm=1,
        entity_constrainer=None,  # The default renormalises every entity after every step.
        loss=NSSALoss(margin=MARGIN, adversarial_temperature=1.0),
        random_seed=seed,
    ).to(device)
    model.score_hrt(torch.from_numpy(graph.train[:8]).to(device)).sum().backward()  # so that the device has started
    model.zero_grad()
    loop = SLCWATrainingLoop(
        model=model,
        triples_factory=triples,
        optimizer=torch.optim.Adam(model.get_grad_params(), lr=LEARNING_RATE, fused=True),
        lr_scheduler="CosineAnnealingLR",
        lr_scheduler_kwargs={"T_max": epochs},
        negative_sampler_kwargs={"num_negs_per_pos": NEGATIVES},
        automatic_memory_optimization=False,  # Its trial steps would count as training.
    )
    gc.freeze()  # PyKEEN collects garbage after each epoch; this spares it a walk through every imported module.
    start = time.perf_counter()
    loop.train(triples, num_epochs=epochs, batch_size=BATCH_SIZE, use_tqdm=False, pin_memory=False)
    return model, time.perf_counter() - start


def rank_test_set(model: TransE, graph: Graph) -> dict[str, float]:
    known, total = torch.from_numpy(np.concatenate([graph.train, graph.valid, graph.test])), 0.0
    start = time.perf_counter()
    for part in torch.from_numpy(graph.test).split(RANKED_IN_ONE_CALL):
        results = RankBasedEvaluator(filtered=True).evaluate(
            model, part, additional_filter_triples=known, batch_size=RANKING_BATCH_SIZE, use_tqdm=False
        )
        total += results.get_metric("both.realistic.mrr") * len(part)
    return {"ranking_seconds": time.perf_counter() - start, "test_mrr": total / len(graph.test)}


def main() -> None:
    parser = argument_parser(__doc__, default_dim=100)
    parser.add_argument("--rank", action="store_true", help="also record ranking_seconds and test_mrr")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    graph = read_graph(args.graph)
    model, seconds = train(graph, args.dim, args.epochs, args.seed, args.device)
    weights = transe_l1_weights(
        model.entity_representations[0]().numpy(force=True), model.relation_representations[0]().numpy(force=True)
    )
    save_run(args.out, graph, seconds=seconds, **weights, **(rank_test_set(model, graph) if args.rank else {}))


if __name__ == "__main__":
    main()
