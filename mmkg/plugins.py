"""A user's own scorers and encoders: classes that were passed, or that an installed package offers by entry point."""

from collections.abc import Iterable, Mapping
from importlib.metadata import entry_points
from typing import Any

from mmkg.scoring.base import Scorer
from mmkg.scoring.scorers import SCORERS
from mmkg_datasets.errors import InputError, unknown_label
from mmkg_encoders.base import Encoder

ENCODER_OPTIONS = {
    "text": "text_encoder",
    "images": "image_encoder",
    "types": "type_encoder",
    "attributes": "attribute_encoder",
    "features": "feature_encoder",
}
_GROUPS: dict[type, str] = {Scorer: "mmkg.scorers", Encoder: "mmkg.encoders"}
_BUILT_IN: dict[type, str] = {kind: name for name, kind in SCORERS.items()}


def scorer_name(kind: type) -> str:
    return _BUILT_IN.get(kind, kind.__name__)


class Plugins:
    """A saved model only names its classes. Nothing is imported for it but what is installed as a plug-in."""

    def __init__(self, classes: Iterable[type] = ()) -> None:
        self._given = {kind.__name__: kind for kind in classes}

    def named(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """The options with names in place of classes, which are kept here."""
        bases: dict[str, type] = {"scorer": Scorer} | dict.fromkeys(ENCODER_OPTIONS.values(), Encoder)
        names = {}
        for option, base in bases.items():
            if isinstance(kind := options.get(option), base):
                raise InputError(f"Give {option} the class {type(kind).__name__} itself: training chooses its sizes.")
            if isinstance(kind, type):
                if not issubclass(kind, base) or kind.__name__ in SCORERS:
                    raise InputError(f"{option} needs a subclass of mmkg.{base.__name__} with a name of its own.")
                names[option] = scorer_name(kind)
                self._given[kind.__name__] = kind
        return {**options, **names}

    def scorer(self, name: str) -> type[Scorer]:
        if found := SCORERS.get(name) or self._find(Scorer, name):
            return found
        raise unknown_label("scorer", name, [*SCORERS, *entry_points(group=_GROUPS[Scorer]).names])

    def encoder(self, name: str) -> type[Encoder] | None:
        return self._find(Encoder, name)

    def require(self, base: type, name: str) -> Any:
        """For a model that was trained with this class."""
        if found := self._find(base, name):
            return found
        raise InputError(
            f"The model needs the {base.__name__.lower()} {name!r}, which is not built in. "
            "Install the package that offers it, or pass its class: mmkg.load(folder, plugins=[...])."
        )

    def _find(self, base: type, name: str) -> Any:
        if name in self._given and issubclass(self._given[name], base):
            return self._given[name]
        return next((one.load() for one in entry_points(group=_GROUPS[base]) if name in (one.name, one.attr)), None)
