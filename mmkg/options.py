"""The options of `train`. These fields also make the command line and the TOML file."""

import math
import os
import tomllib
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, Self, Union, get_args, get_origin

from mmkg_datasets.errors import InputError, unknown_label

STRUCTURE = "structure"
VIEWS = (STRUCTURE, "text", "images", "types", "attributes", "features")

_MIXED_ENERGY = {"scorer": "transe", "fusion": "joint"}
RECIPES: dict[str, dict[str, Any]] = {
    "dkrl-cbow": _MIXED_ENERGY | {"views": (STRUCTURE, "text"), "text_encoder": "cbow"},
    "dkrl-cnn": _MIXED_ENERGY | {"views": (STRUCTURE, "text"), "text_encoder": "cnn"},
    "ikrl": _MIXED_ENERGY | {"views": (STRUCTURE, "images"), "image_pooling": "att"},
    "intertris": {"scorer": "intertris", "views": (STRUCTURE,), "loss": "logistic", "cutoff": 20.0, "max_norm": 1.0},
    "kr-ear": {"scorer": "transe", "views": (STRUCTURE,), "attribute_loss": 1.0},
    "ptranse": {"scorer": "ptranse-add", "views": (STRUCTURE,), "path_steps": 2},
    "tkrl-rhe": {"scorer": "transe", "views": (STRUCTURE,), "type_projection": "rhe"},
    "tkrl-whe": {"scorer": "transe", "views": (STRUCTURE,), "type_projection": "whe"},
}

BY_EFFORT = "Default: by the effort and the graph."


def option(default: Any, group: str, text: str, *, least: float = -math.inf, most: float = math.inf) -> Any:
    return field(default=default, metadata={"group": group, "help": text, "least": least, "most": most})


@dataclass(frozen=True)
class Options:
    """A zero or an empty value asks `mmkg.training.effort` to choose, wherever it is not a valid choice itself."""

    effort: Literal["quick", "normal", "best"] = option("normal", "Model", "How large and how long to train.")
    recipe: str = option("", "Model", f"A named set of options: {', '.join(RECIPES)}.")
    scorer: str = option("complex", "Model", "complex, transe, rotate, or any other of docs/models.md.")
    norm: int = option(2, "Model", "The distance of transe and its kin: 1 or 2.", least=1, most=2)
    dim: int = option(0, "Model", f"Real numbers in a vector. {BY_EFFORT}", least=0)
    components: int = option(0, "Model", "Of ctransr, transg, ntn and slm. Default: 4, and 8 for slm.", least=0)
    views: tuple[str, ...] = option((), "Model", f"Any of {', '.join(VIEWS)}. Default: all that have data.")
    type_projection: Literal["none", "rhe", "whe"] = option("none", "Model", "TKRL's matrices over type hierarchies.")
    evidence: Literal["auto", "paths", "none"] = option(
        "auto", "Model", "Add the paths' evidence to scores, if valid gains. auto tries it for best and for ptranse."
    )
    path_steps: int = option(3, "Model", "The longest path.", least=1, most=3)

    text_encoder: str = option("", "Encoders", "cbow, cnn, or a Hugging Face name or folder. Default: MiniLM.")
    max_tokens: int = option(128, "Encoders", "Tokens of a text that cnn and Hugging Face encoders read.", least=3)
    word_vectors: str = option("", "Encoders", "A word2vec, GloVe or fastText file for cbow and cnn to start from.")
    image_encoder: str = option("resnet18", "Encoders", "resnet18, resnet50, vgg16, or another size of either.")
    image_weights: str = option("", "Encoders", "A local weights file for the picture encoder.")
    image_pooling: Literal["att", "avg", "max"] = option("att", "Encoders", "How an entity's pictures are combined.")
    type_encoder: str = option("", "Encoders", "A plug-in, in place of the built-in one.")
    attribute_encoder: str = option("", "Encoders", "A plug-in, in place of the built-in one.")
    feature_encoder: str = option("", "Encoders", "A plug-in, in place of the built-in one.")
    hidden: int = option(0, "Encoders", f"Units in the head over frozen features. {BY_EFFORT}", least=0)

    hold_out_entities: float = option(0.0, "Data", "Share of entities to hide, for zero-shot.", least=0, most=0.9)
    hold_out_triples: float = option(0.05, "Data", "Share drawn for a missing valid or test set.", least=0, most=0.4)
    all: bool = option(False, "Data", "Hold nothing out: train on valid and test too.")
    no_album: bool = option(False, "Data", "Keep no descriptions or thumbnails in the model.")
    exclude_relation: tuple[str, ...] = option((), "Data", "Leave this relation out. May be repeated.")

    loss: Literal["softmax", "margin", "logistic"] = option("softmax", "Objective", "What training minimises.")
    negatives: int = option(0, "Objective", f"For each query (softmax) or triple (others). {BY_EFFORT}", least=0)
    margin: float = option(1.0, "Objective", "The margin of the hinge; the offset of a logistic distance.", least=0)
    cutoff: float = option(0.0, "Objective", "The logit past which σ is exactly 0 or 1; 0 for none.", least=0)
    corruption: Literal["unif", "bern"] = option("bern", "Objective", "How margin and logistic pick head or tail.")
    soft_type_constraint: float = option(
        0.0, "Objective", "TKRL's k: how much to favour negatives of the expected type. The paper has 10.", least=0
    )
    relation_loss: float | None = option(None, "Objective", f"Weight of relation prediction. {BY_EFFORT}", least=0)
    path_loss: float | None = option(None, "Objective", "Weight of ptranse's paths. Default: 1.", least=0)
    attribute_loss: float = option(0.0, "Objective", "Weight of KR-EAR's attribute classification.", least=0)
    fusion: Literal["auto", "residual", "joint", "zero-shot", "frozen"] = option(
        "auto", "Objective", "How side information joins the structure. auto keeps only what helps on valid."
    )
    alpha: tuple[float, ...] = option((), "Objective", "Weights of the terms SS, SA, AS and AA.", least=0)
    mixing: Literal["drawn", "summed"] = option("drawn", "Objective", "A loss for each term, or one over their sum.")
    n3: float | None = option(None, "Objective", f"Weight of the N3 penalty. {BY_EFFORT}", least=0)
    max_norm: float | None = option(None, "Objective", "Limit on an entity's vectors' length; 0 for none.", least=0)

    epochs: float = option(0.0, "Training", f"Passes over the triples; may be a fraction. {BY_EFFORT}", least=0)
    start_epochs: float | None = option(
        None, "Training", f"Passes before those, with the plainer model that some start from. {BY_EFFORT}", least=0
    )
    fusion_epochs: float = option(0.0, "Training", f"Further passes, with side information. {BY_EFFORT}", least=0)
    batch_size: int = option(0, "Training", f"Triples in a step. {BY_EFFORT}", least=0)
    learning_rate: float = option(0.0, "Training", f"Adagrad's first rate; it decays to zero. {BY_EFFORT}", least=0)
    relation_rate: float = option(0.0, "Training", "The rate of relations, as a multiple of that.", least=0)
    checkpoint_seconds: float = option(60.0, "Training", "The time between checkpoints.", least=0)
    seed: int = option(0, "Training", "Decides the split and every random draw.", least=0, most=2**32 - 1)
    threads: int = option(0, "Training", "Processor threads. Default: torch's choice.", least=0)
    device: str = option("auto", "Training", "cpu, cuda, cuda:N or mps. auto takes a GPU where there is one.")

    @classmethod
    def gather(
        cls, given: dict[str, Any], config: str | Path | None = None, inherited: dict[str, Any] | None = None
    ) -> Self:
        """What is given wins over the TOML file, that over the recipe, and that over what is inherited."""
        chosen = cls.chosen(given, config)
        if (recipe := chosen.get("recipe")) and recipe not in RECIPES:
            raise unknown_label("recipe", recipe, RECIPES)
        options = cls(**(inherited or {}) | RECIPES.get(recipe or "", {}) | chosen)
        options._check_together()
        return options

    @classmethod
    def chosen(cls, given: dict[str, Any], config: str | os.PathLike[str] | None) -> dict[str, Any]:
        """Only what is given or in the file, checked."""
        chosen = (_read_toml(Path(config)) if config else {}) | {k: v for k, v in given.items() if v is not None}
        known = {one.name: one for one in fields(cls)}
        for name in chosen.keys() - known.keys():
            raise unknown_label("option", name, known)
        return {name: _checked(name, value, known[name].type, known[name].metadata) for name, value in chosen.items()}

    @property
    def directions(self) -> int:
        """2 where each triple is also trained in reverse, with a reciprocal relation."""
        return 2 if self.loss == "softmax" or self.path_loss else 1

    @property
    def learns_types(self) -> bool:
        return "types" in self.views or self.type_projection != "none" or self.soft_type_constraint > 0

    def filled(self, **defaults: Any) -> Self:
        """A copy with `defaults` wherever the choice was left open."""
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) == getattr(Options, k)})

    def _check_together(self) -> None:
        for view in set(self.views) - set(VIEWS):
            raise unknown_label("view", view, VIEWS)
        conflicts = {
            "views must include structure: the other views are trained against it.": (
                self.views and STRUCTURE not in self.views
            ),
            "alpha needs four weights, for SS, SA, AS and AA, and they cannot all be zero.": (
                self.alpha and (len(self.alpha) != 4 or not any(self.alpha))
            ),
            "mixing = summed needs the margin or the logistic loss.": self.mixing == "summed"
            and self.loss == "softmax",
            "all holds nothing out, so it does not go with hold_out_entities.": self.all and self.hold_out_entities,
            "word_vectors needs the text encoder cbow or cnn.": (
                self.word_vectors and self.text_encoder not in ("cbow", "cnn")
            ),
        }
        for message, holds in conflicts.items():
            if holds:
                raise InputError(message)


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return {key.replace("-", "_"): value for key, value in tomllib.loads(path.read_text("utf-8-sig")).items()}
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as TOML: {error}") from None


def _checked(name: str, value: Any, kind: Any, limits: Any) -> Any:
    """The value as its field's type. A list may come as one string with commas, except where labels may hold them."""
    if get_origin(kind) is Union:
        kind = get_args(kind)[0]
    if get_origin(kind) is tuple:
        if isinstance(value, str):
            value = [value] if name == "exclude_relation" else [part.strip() for part in value.split(",")]
        return tuple(
            _checked(name, one, get_args(kind)[0], limits) for one in (value if hasattr(value, "__iter__") else [value])
        )
    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise unknown_label(name, str(value), get_args(kind))
        return value
    if kind is str:
        return str(value)
    try:
        number = kind(value)
        if number == float(value) and math.isfinite(number) and limits["least"] <= number <= limits["most"]:
            return number
    except TypeError, ValueError, OverflowError:
        pass
    if kind is bool:
        raise InputError(f"{name} must be true or false, not {value!r}.")
    span = f"at least {limits['least']}" + (f" and at most {limits['most']}" if limits["most"] < math.inf else "")
    raise InputError(f"{name} must be {'a whole number' if kind is int else 'a number'} of {span}, not {value!r}.")
