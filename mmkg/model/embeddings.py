"""All that a trained model is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import compress
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from mmkg.model.album import Album
from mmkg.model.attributes import AttributeClassifier, RelationFit
from mmkg.model.calibration import Calibration
from mmkg.model.classifier import TypeClassifier
from mmkg.model.clues import Bonus, Source
from mmkg.model.constraint import TypeConstraint
from mmkg.model.predictor import Predictor
from mmkg.model.projection import TypeProjection
from mmkg.model.views import Reading, View, items_of
from mmkg.options import STRUCTURE, Options
from mmkg.scoring.base import Scorer
from mmkg.scoring.typed import Projected
from mmkg_datasets.errors import InputError, unknown_label
from mmkg_datasets.hierarchy import Membership
from mmkg_datasets.schema import Schema
from mmkg_datasets.side import SideInformation

if TYPE_CHECKING:  # these import numba, which a plain prediction can do without
    from mmkg.paths.rules import Rules
    from mmkg.paths.walks import Links

ALL, PARTIAL = "all", "partial"
FALLBACK = 1e-9  # the weight of a view that counts only for entities that have no other
_NEGLIGIBLE = 2e-8  # a share that float32 would lose beside the others
_EVERY = slice(None)


@dataclass
class Embeddings:
    options: Options
    scorer_kind: type[Scorer]
    entities: list[str]
    relations: list[str]
    names: dict[str, str]
    triples: dict[str, Tensor]
    """The known triples as `train`, `valid` and `test`. Only the first were trained on."""
    relation_vectors: Tensor
    views: dict[str, View]
    weights: dict[str, float]
    """How much each view counts in an entity's vector."""
    record: dict[str, Any] = field(default_factory=dict)
    """How training went."""
    types: dict[str, list[str]] = field(default_factory=dict)
    """By label. Those of the record's `hidden_types` are here too, but training has not seen them."""
    schema: Schema = field(default_factory=dict)
    type_matrices: Tensor | None = None
    shared: Tensor | None = None
    """[1, width]: the scorer's numbers that all relations have in common."""
    inertia: dict[str, Tensor] = field(default_factory=dict)
    """For each table, the mean of Adagrad's sums in each row, from which a warm start goes on."""
    calibration: Calibration | None = None
    classifier: TypeClassifier | None = None
    attribute_classifier: AttributeClassifier | None = None
    album: Album = field(default_factory=Album)
    rules: Rules | None = None
    """Those that its scores use."""
    bonus_weights: dict[str, Tensor] = field(default_factory=dict)
    """By source and kind of query, such as `paths.entity`."""

    @cached_property
    def plain_scorer(self) -> Scorer:
        """Without type projections. The rows of the tables are this one's."""
        scorer = self.scorer_kind(self.options.dim, self.options.norm, self.options.components)
        if self.shared is not None:
            scorer.shared = self.shared[0]
        return scorer

    @cached_property
    def scorer(self) -> Scorer:
        return self.plain_scorer if self.options.type_projection == "none" else Projected(self.plain_scorer)

    @cached_property
    def projection(self) -> TypeProjection | None:
        if (kind := self.options.type_projection) == "none":
            return None
        shape = self.options.directions, self.scorer.entity_width
        return TypeProjection(kind, self.schema, self.relations, *shape, self.device)

    @cached_property
    def membership(self) -> Membership:
        return Membership(self.types, self.entities)

    @cached_property
    def links(self) -> Links:
        from mmkg.paths.walks import Links

        return Links.of(self.triples["train"].cpu().numpy(), len(self.entities))

    @property
    def seen_types(self) -> set[str]:
        """The entities whose types may have shaped their vectors."""
        if not self.record["learned_types"]:
            return set()
        return (self.types.keys() & self.labels_of(self.views[STRUCTURE].has)).difference(self.record["hidden_types"])

    @cached_property
    def entity_ids(self) -> dict[str, int]:
        return {label: position for position, label in enumerate(self.entities)}

    @cached_property
    def relation_ids(self) -> dict[str, int]:
        return {label: position for position, label in enumerate(self.relations)}

    @property
    def device(self) -> torch.device:
        return self.relation_vectors.device

    @property
    def known(self) -> Tensor:
        return torch.cat(list(self.triples.values()))

    @property
    def present(self) -> Tensor:
        """Which entities have any view."""
        return torch.stack([view.has for view in self.views.values()]).any(0)

    @cached_property
    def trained_relations(self) -> Tensor:
        return self.triples["train"][:, 1].bincount(minlength=len(self.relations)) > 0

    def is_zero_shot(self, triples: Tensor) -> Tensor:
        """[triple, 2]: whether the head, and the tail, has no structural vector."""
        return ~self.views[STRUCTURE].has[triples[:, ::2]]

    def was_trained_on(self, triples: Tensor) -> Tensor:
        keys = self._keys(triples)
        return self._trained_keys[torch.searchsorted(self._trained_keys[:-1], keys)] == keys

    @cached_property
    def _trained_keys(self) -> Tensor:
        keys = self._keys(self.triples["train"])
        return keys if (keys.diff() >= 0).all() else keys.sort().values  # only `add` leaves them out of order

    def _keys(self, triples: Tensor) -> Tensor:
        return (triples[:, 0] * len(self.relations) + triples[:, 1]) * len(self.entities) + triples[:, 2]

    def labels_of(self, chosen: Tensor) -> list[str]:
        return list(compress(self.entities, chosen.tolist()))

    def weights_for(self, view: str) -> dict[str, float]:
        """`all` blends the views. `partial` is structure, with the blend for new entities. An auxiliary view falls
        back on structure for the entities that lack it."""
        if view == ALL:
            return self.weights
        if view == PARTIAL:
            return self.weights | {STRUCTURE: 1 / FALLBACK}
        if view not in self.views:
            raise unknown_label("view", view, [ALL, PARTIAL, *self.views])
        return {STRUCTURE: FALLBACK, view: 1.0}

    def view(self, name: str) -> View:
        """One view as it is, or a blend such as `all`."""
        if name not in self.views and name not in self._blends:
            self._blends[name] = self.blend(self.weights_for(name))
        return self.views.get(name) or self._blends[name]

    @cached_property
    def _blends(self) -> dict[str, View]:
        return {}

    def blend(self, weights: Mapping[str, float], entities: Tensor | slice = _EVERY) -> View:
        """For each entity, the weighted mean of the views that it has."""
        shares = torch.stack([self.views[name].has[entities] * weight for name, weight in weights.items()])
        total = reduce(torch.add, shares)  # not Tensor.sum, whose rounding depends on the number of entities
        shares = torch.threshold(shares / total.where(total > 0, 1), _NEGLIGIBLE, 0)
        used = {name: share for name, share in zip(weights, shares, strict=True) if share.any()}
        if len(used) == 1:  # then the vectors stay where they are, which for a loaded model is its file
            return View(self.views[next(iter(used))].vectors[entities], total > 0)
        vectors = torch.zeros_like(self.views[STRUCTURE].vectors[entities])
        for name, share in used.items():
            vectors.addcmul_(share[:, None], self.views[name].vectors[entities])
        return View(vectors, total > 0)

    def without_attributes(self, entities: Tensor | slice = _EVERY) -> View:
        """What attributes are predicted from: never the view that holds them."""
        return self.blend({name: weight for name, weight in self.weights.items() if name != "attributes"}, entities)

    def predictor(self, weights: Mapping[str, float], type_constraint: bool = False) -> Predictor:
        blend, trained = self.blend(weights), self.trained_relations
        if type_constraint and not self.types:
            raise InputError("The type constraint needs types, and the model's graph had none.")
        constraint = TypeConstraint(self.schema, self.relations, self.membership) if type_constraint else None
        return Predictor(
            self.scorer, blend.vectors, blend.has, self._relation_rows, trained, self._irreflexive, constraint
        )

    def predictor_for(self, view: str, type_constraint: bool = False) -> Predictor:
        """Evidence was weighed against the view `all`, so it joins no other."""
        predictor = self.predictor(self.weights_for(view), type_constraint)
        return replace(predictor, bonuses=list(self.bonuses.values())) if view == ALL else predictor

    @cached_property
    def bonuses(self) -> dict[str, Bonus]:
        weights = self.bonus_weights
        names = sorted({key.partition(".")[0] for key in weights})
        return {n: Bonus(self.clues(n), weights.get(f"{n}.entity"), weights.get(f"{n}.relation")) for n in names}

    def clues(self, source: str) -> Source:
        if source == "paths" and self.rules is not None:
            return self.path_clues(self.rules, self.options.path_steps)
        assert self.attribute_classifier
        has = self.attribute_classifier.values.matrix(self.entities)
        return RelationFit(has, self.triples["train"], len(self.relations))

    def path_clues(self, rules: Rules, length: int) -> Source:
        from mmkg.model.paths import PathClues

        composes = bool(self.options.path_loss)
        return PathClues(self.links, rules, length, self.plain_scorer, self.relation_vectors, composes)

    @cached_property
    def _irreflexive(self) -> Tensor:
        return irreflexive_relations(self.triples["train"], len(self.relations))

    @cached_property
    def _relation_rows(self) -> Tensor:
        if self.projection is None or self.type_matrices is None:
            return self.relation_vectors
        plan = self.projection.plan(torch.arange(len(self.relation_vectors), device=self.device))
        return self.projection.rows(plan, self.relation_vectors, self.type_matrices[plan.nodes])

    def encode(self, labels: Sequence[str], side: SideInformation) -> Embeddings:
        """A model of these entities alone, as new ones: they have no structure and are in no triple."""
        blank = self.relation_vectors.new_zeros(len(labels), self.scorer.entity_width)
        views = {
            name: Reading(view.encoder, items_of(name, side), labels, self.device).view(blank)
            if view.encoder is not None
            else View(blank, view.has.new_zeros(len(labels)))
            for name, view in self.views.items()
        }
        triples = {part: rows[:0] for part, rows in self.triples.items()}
        own = side.only(labels)
        new = replace(self, entities=list(labels), names=own.names, types=own.types, triples=triples, views=views)
        new.album = Album()
        if classifier := self.attribute_classifier:
            values, met = classifier.values, classifier.values.met
            # What training held out of an entity that it met stays out.
            rows = {label: values.ids(row) for label, row in own.attributes.items() if label not in met}
            new.attribute_classifier = replace(classifier, values=replace(values, known=values.known | rows))
        return new

    def joined(self, new: Embeddings) -> Embeddings:
        """This model with the entities of `encode`. They follow its own, or replace those of the same label."""
        added = [label for label in new.entities if label not in self.entity_ids]
        names, types = self.names | new.names, self.types | new.types
        grown = replace(self, entities=self.entities + added, names=names, types=types, views={})
        grown.attribute_classifier = new.attribute_classifier
        places = (torch.tensor([grown.entity_ids[label] for label in new.entities], device=self.device),)
        grown.album = self.album.joined(new.album, places[0])
        for name, old in self.views.items():
            vectors = pad(old.vectors, (0, 0, 0, len(added))).index_put_(places, new.views[name].vectors)
            has = pad(old.has, (0, len(added))).index_put_(places, new.views[name].has)
            grown.views[name] = View(vectors, has, old.encoder)
        return grown


def irreflexive_relations(triples: Tensor, relation_count: int) -> Tensor:
    """Those with no self-loop, or with under one in a thousand triples, which is noise in the data."""
    loops = triples[triples[:, 0] == triples[:, 2], 1].bincount(minlength=relation_count)
    return 1000 * loops < triples[:, 1].bincount(minlength=relation_count)
