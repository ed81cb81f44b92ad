"""A model on disk: a folder of JSON and safetensors, with no pickle."""

import json
import shutil
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from mmkg.model.album import Album
from mmkg.model.attributes import AttributeClassifier, Values
from mmkg.model.calibration import Calibration
from mmkg.model.classifier import TypeClassifier
from mmkg.model.embeddings import Embeddings
from mmkg.model.folder import ABOUT, ENCODERS, FILES, LABELS, NETWORKS, WEIGHTS, Workshop, is_model
from mmkg.model.storage_encoders import read_encoder, write_encoder
from mmkg.model.views import View
from mmkg.options import Options
from mmkg.plugins import ENCODER_OPTIONS, Plugins
from mmkg.scoring.base import Scorer
from mmkg.scoring.scorers import SCORERS
from mmkg_datasets.errors import InputError
from mmkg_encoders.attributes import Bins

FORMAT = 2
_READABLE = (1, 2)  # the second only adds to the first


def save(model: Embeddings, folder: Path) -> None:
    with Workshop(folder) as workshop:
        publish(model, workshop)


def publish(model: Embeddings, workshop: Workshop) -> None:
    workshop.publish(lambda folder: _write(model, folder))


def is_finished(folder: Path) -> bool:
    """Whether a model is there whose training was not interrupted. One that cannot be read may be."""
    try:
        return is_model(folder) and not json.loads((folder / ABOUT).read_bytes())["record"].get("interrupted")
    except ValueError, LookupError:
        return True


def _write(model: Embeddings, folder: Path) -> None:
    encoders = {name: write_encoder(view.encoder, folder) for name, view in model.views.items() if view.encoder}
    for name, document in ((LABELS, _labels(model)), (ENCODERS, encoders)):
        (folder / name).write_text(json.dumps(document), "utf-8")
    try:
        save_file({name: tensor.cpu().contiguous() for name, tensor in _tensors(model).items()}, folder / WEIGHTS)
    except SafetensorError as error:
        raise OSError(f"Cannot write the model: {error}") from error
    shutil.copymode(folder / LABELS, folder / WEIGHTS)  # safetensors makes a file that only its owner can read
    about = {"format": FORMAT, "options": asdict(model.options), "weights": model.weights, "record": model.record}
    (folder / ABOUT).write_text(json.dumps(about | {"checksums": _checksums(folder)}, indent=2), "utf-8")


def _checksums(folder: Path) -> dict[str, int]:
    sums = dict.fromkeys((LABELS, ENCODERS, WEIGHTS), 0)
    for name in sums:
        with (folder / name).open("rb") as file:
            while block := file.read(1 << 20):
                sums[name] = zlib.crc32(block, sums[name])
    return sums


def _labels(model: Embeddings) -> dict[str, Any]:
    numbers: dict[str, int] = {}  # an entity may have dozens of types, so each path is spelled once
    types = {label: [numbers.setdefault(path, len(numbers)) for path in paths] for label, paths in model.types.items()}
    plain = {name: getattr(model, name) for name in ("entities", "relations", "names", "schema")}
    plain["attributes"] = model.attribute_classifier and model.attribute_classifier.values.as_json()
    return plain | {"types": types, "type_paths": list(numbers), "classes": model.classifier and model.classifier.types}


def _tensors(model: Embeddings) -> dict[str, torch.Tensor]:
    groups = {
        "triples": {part: rows.int() for part, rows in model.triples.items()},
        "inertia": model.inertia,
        "calibration": vars(model.calibration) if model.calibration else {},
        "classifier": model.classifier.weights if model.classifier else {},
        "album": vars(model.album) if len(model.album.entities) else {},
        "bonus": model.bonus_weights,
        "rules": {name: torch.from_numpy(part) for name, part in model.rules._asdict().items()} if model.rules else {},
    }
    if fitted := model.attribute_classifier:
        groups["values"] = {"maps": fitted.maps, "targets": fitted.targets, "affinities": fitted.affinities}
        groups["together"] = fitted.together
    for name, view in model.views.items():
        encoder = view.encoder.state_dict(prefix="encoder.") if view.encoder is not None else {}
        groups[name] = {"vectors": view.vectors, "has": view.has, **encoder}
    tensors = {f"{group}.{name}": tensor for group, named in groups.items() for name, tensor in named.items()}
    tables = {"relations": model.relation_vectors, "type_matrices": model.type_matrices, "shared": model.shared}
    return tensors | {name: table for name, table in tables.items() if table is not None}


def load(folder: Path, device: torch.device, plugins: Plugins) -> Embeddings:
    folder = folder.expanduser()
    if (workshop := Workshop(folder)).is_half_way:
        with workshop:
            pass
    if not (folder / ABOUT).is_file():
        raise InputError(f"{folder} is not a model: it has no {ABOUT}. Make one with `mmkg train GRAPH --out MODEL`.")
    for file in (*(folder / name for name in (*FILES, NETWORKS)), *folder.glob(f"{NETWORKS}/**/*")):
        if not file.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{file} is a link that leads out of the model. Put a copy of the file in its place.")
    try:
        return _read(folder, device, plugins)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"The model in {folder} is damaged: {error if type(error) is ValueError else repr(error)}"
        ) from error


def _read(folder: Path, device: torch.device, plugins: Plugins) -> Embeddings:
    about = json.loads((folder / ABOUT).read_bytes())
    if about["format"] not in _READABLE:
        raise InputError(f"{folder} has model format {about['format']}, and this mmkg reads {FORMAT}. Upgrade mmkg.")
    if changed := [name for name, found in _checksums(folder).items() if found != about["checksums"][name]]:
        raise ValueError(f"{changed[0]} has changed since it was saved")
    labels, encoders = (json.loads((folder / name).read_bytes()) for name in (LABELS, ENCODERS))
    tensors = load_file(folder / WEIGHTS, str(device))

    def under(prefix: str) -> dict[str, torch.Tensor]:
        return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}

    views = {name: View(tensors[f"{name}.vectors"], tensors[f"{name}.has"]) for name in about["weights"]}
    options = Options.gather(about["options"])
    for name, saved in encoders.items():
        weights, plugin = under(f"{name}.encoder."), getattr(options, ENCODER_OPTIONS[name])
        views[name].encoder = read_encoder(saved, weights, folder, plugin, plugins)
    paths, classes, values = labels.pop("type_paths"), labels.pop("classes"), labels.pop("attributes", None)
    labels["types"] = {label: [paths[number] for number in numbers] for label, numbers in labels["types"].items()}
    model = Embeddings(
        options,
        SCORERS.get(options.scorer) or plugins.require(Scorer, options.scorer),
        **labels,
        triples={part: rows.long() for part, rows in under("triples.").items()},
        relation_vectors=tensors["relations"],
        views=views,
        weights=about["weights"],
        record=about["record"],
        type_matrices=None if options.type_projection == "none" else tensors["type_matrices"],
        shared=tensors.get("shared"),
        inertia=under("inertia."),
        calibration=Calibration(**found) if (found := under("calibration.")) else None,
        classifier=classes and TypeClassifier(classes, under("classifier.")),
        album=Album(**{name: part.cpu() for name, part in under("album.").items()}),
        bonus_weights=under("bonus."),
    )
    if values:
        pairs, test = (list(map(tuple, values[name])) for name in ("pairs", "test"))
        values = Values(pairs, Bins(**values["bins"]), values["known"], test)
        model.attribute_classifier = AttributeClassifier(values, **under("values."), together=under("together."))
    if rules := under("rules."):
        from mmkg.paths.rules import Rules

        model.rules = Rules(**{name: part.cpu().long().numpy() for name, part in rules.items()})
    _check(model)
    return model


def _check(model: Embeddings) -> None:
    """The kernels trust ids and shapes."""
    scorer, entities, relations = model.plain_scorer, len(model.entities), len(model.relations)
    shapes = {(*view.vectors.shape, *view.has.shape) for view in model.views.values()}
    found = shapes, model.relation_vectors.shape, len(scorer.shared)
    rows = relations * model.options.directions, scorer.relation_width
    if found != ({(entities, scorer.entity_width, entities)}, rows, scorer.shared_width):
        raise ValueError(f"its vectors do not match its labels, or the widths of the scorer {model.options.scorer}")
    known = model.known
    if ((known < 0) | (known >= known.new_tensor([entities, relations, entities]))).any():
        raise ValueError("its triples have ids that its labels lack")
    if (rules := model.rules) and not rules.are_sound(relations):
        raise ValueError("its rules do not match its relations")
    if (fitted := model.attribute_classifier) and not fitted.values.are_sound():
        raise ValueError("its attributes have ids that its values lack")
