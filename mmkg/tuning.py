"""A search for the options that do best on valid."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmkg.api.making import train
from mmkg.api.model import as_graph
from mmkg.extras import need
from mmkg.options import Options
from mmkg_datasets.errors import InputError
from mmkg_datasets.graph import Graph
from mmkg_datasets.outputs import check_file, replacing
from mmkg_datasets.tables import FilePath

log = logging.getLogger("mmkg")

_FACTORS = {"learning_rate": 4, "n3": 8, "relation_rate": 4, "relation_loss": 8, "margin": 4}
_DOUBLINGS = {"dim": 1, "negatives": 1, "batch_size": 1}
_FREE_TO_CHANGE = ("threads", "device")
_SHORT_RUNS = 3  # trials that must end before any is pruned


def tune(
    graph: Graph | FilePath,
    *,
    out: FilePath,
    budget: float = 600,
    trials: int | None = None,
    config: FilePath | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Search round the defaults for `budget` seconds, or `trials` more trials, and write the best options as TOML.

    The `options` and those of `config` stay fixed. The study is kept beside `out`, and a second call goes on with it.
    """
    need("tune")
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    from mmkg.training.checkpoints import fingerprint

    check_file(out := Path(out).expanduser(), [".toml"], [config])
    if not budget > 0 or (trials is not None and trials < 1):
        raise InputError("The budget and the number of trials must be above zero.")
    fixed, graph, deadline = Options.chosen(options, config), as_graph(graph), time.monotonic() + budget
    if Options.gather(fixed).all:
        raise InputError("A search needs validation triples, and all holds none out.")
    identity = {"graph": fingerprint(graph, None)} | {k: v for k, v in fixed.items() if k not in _FREE_TO_CHANGE}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        study_name=json.dumps(identity, sort_keys=True),  # other data or options make another study in the same file
        storage=JournalStorage(JournalFileBackend(str(out.with_suffix(".study")))),
        pruner=optuna.pruners.MedianPruner(_SHORT_RUNS, n_warmup_steps=2),
        direction="maximize",
        load_if_exists=True,
    )
    study.sampler = optuna.samplers.TPESampler(n_startup_trials=5, seed=fixed.get("seed", 0) + len(study.trials))

    def objective(trial: optuna.Trial) -> float:
        usual, looks = study.user_attrs.get("defaults"), iter(range(1 << 30))
        chosen = _suggested(trial, usual, fixed) if usual else {}

        def watch(point: dict[str, Any]) -> None:
            trial.report(point["mrr"] or 0.0, next(looks))
            is_over = time.monotonic() > deadline and point["step"] < point["steps"]
            if usual and (is_over or trial.should_prune()):
                raise optuna.TrialPruned

        try:
            with _quiet():
                model = train(graph, callback=watch, **fixed | chosen)
        except InputError as error:
            if not usual:
                raise
            raise optuna.TrialPruned from error  # it diverged, or does not fit
        if (mrr := model.record["views"][-1]["valid_mrr"]) is None:
            raise InputError("The graph is too small to hold validation triples out, so there is nothing to search on.")
        if not usual:
            study.set_user_attr("defaults", vars(model.options) | {"valid_mrr": mrr})
        trial.set_user_attr("options", chosen)
        return mrr

    def keep_best(_: optuna.Study, trial: Any) -> None:
        outcome = f"valid MRR {trial.value:.4f}" if trial.state.name == "COMPLETE" else "stopped early"
        log.info(f"Trial {trial.number + 1}: {outcome}; the best is {study.best_value:.4f}")
        best = {k: v for k, v in fixed.items() if k not in _FREE_TO_CHANGE} | study.best_trial.user_attrs["options"]
        lines = [f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in best.items()]
        with replacing(out) as new:
            new.write_text("".join([f"# Valid MRR {study.best_value:.4f}\n", *lines]), "utf-8")

    study.optimize(objective, trials, budget, callbacks=[keep_best])
    return {
        "out": str(out),
        "options": study.best_trial.user_attrs["options"],
        "valid_mrr": study.best_value,
        "default_valid_mrr": study.user_attrs["defaults"]["valid_mrr"],
        "trials": len(study.trials),
        "pruned": sum(trial.state.name == "PRUNED" for trial in study.trials),
    }


def _suggested(trial: Any, usual: dict[str, Any], fixed: dict[str, Any]) -> dict[str, Any]:
    chosen: dict[str, Any] = {}
    for name, factor in _FACTORS.items():
        if name not in fixed and usual[name] and (name != "margin" or usual["loss"] != "softmax"):
            chosen[name] = float(
                f"{trial.suggest_float(name, usual[name] / factor, usual[name] * factor, log=True):.3g}"
            )
    for name, most in _DOUBLINGS.items():
        if name not in fixed:
            chosen[name] = 2 * max(1, round(usual[name] * 2.0 ** trial.suggest_int(name, -most, most) / 2))
    return chosen


@contextmanager
def _quiet() -> Iterator[None]:
    level = log.level
    log.setLevel(max(level, logging.WARNING))
    try:
        yield
    finally:
        log.setLevel(level)
