"""Trains encoders at a cost that follows the entities, not the triples."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor

from mmkg.model.views import ENCODED_AT_ONCE, Reading
from mmkg.training.sampling import Dice
from mmkg.training.table import Rows, Table
from mmkg.training.team import Team
from mmkg_encoders.precision import fast_dtype

_WARM_UP = 0.03  # of the stage
_TRAINED_RATE = 0.3  # for an encoder that comes from an earlier model


class EncoderTrainer:
    """Encoders fill their rows of the table, a few steps collect gradients there, and one Adam step follows.

    Only so many entities are encoded afresh for a window of steps. The others keep their last vectors.
    In a team each rank encodes the rows that it holds, and all take the same step on the summed gradients.
    """

    def __init__(self, readings: Sequence[Reading], table: Table, team: Team) -> None:
        self._readings, self._table, self._team, self._count = readings, table, team, len(readings[0].has)
        self._encoders = torch.nn.ModuleList(reading.encoder for reading in readings)
        parameters = [{"params": list(reading.encoder.parameters())} for reading in readings]
        self._optimiser = torch.optim.AdamW(parameters, betas=(0.9, 0.99), weight_decay=0.03, fused=True)
        for view, reading in enumerate(readings, 1):
            for some in reading.has.nonzero()[:, 0].split(ENCODED_AT_ONCE):
                structure = table.gather(Rows([own := some[table.owns(some + view * self._count)]]))
                with torch.no_grad():
                    if len(own):
                        table.fill(own + view * self._count, reading.encoder.eval()(reading.inputs(own), structure))

    def state(self) -> dict[str, Tensor]:
        found = self._encoders.state_dict(prefix="encoders.")
        for number, moments in self._optimiser.state_dict()["state"].items():
            found |= {f"adam.{number}.{name}": tensor for name, tensor in moments.items()}
        return found

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._encoders.load_state_dict({name: state[f"encoders.{name}"] for name in self._encoders.state_dict()})
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in state.items():
            if key.startswith("adam."):
                _, number, name = key.split(".")
                moments[int(number)][name] = tensor.clone()
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})

    @contextmanager
    def window(self, rows: Tensor, progress: float, dice: Dice) -> Iterator[None]:
        """Encode entities behind `rows`, let the steps run, and learn from what they collected."""
        count, device, rows = self._count, rows.device, self._table.claim(rows)
        torch.manual_seed(dice.seed)  # for dropout
        outputs, places, precision = [], [], fast_dtype(device)
        for view, reading in enumerate(self._readings, 1):
            entities = rows[rows // count == view] % count
            entities = entities[reading.has[entities]]
            entities = entities[dice.permutation(len(entities))[: reading.encoder.items_per_update]]
            # Half of the entities pass as new ones, so that an encoder cannot come to need their structure.
            structure = self._table.gather(Rows([entities])).mul_(dice.uniform(len(entities), 1) < 0.5)
            if not len(entities):
                continue
            with torch.autocast(device.type, precision) if precision != torch.float32 else nullcontext():
                outputs.append(reading.encoder.train()(reading.inputs(entities), structure).float())
            places.append(entities + view * count)
            self._table.fill(places[-1], outputs[-1].detach())
        yield
        if outputs:
            torch.autograd.backward(outputs, [self._table.collected(rows) for rows in places])
        for parameter in self._encoders.parameters() if self._team.size > 1 else ():
            if parameter.requires_grad:
                parameter.grad = self._team.sum(
                    torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
                )
        for group, reading in zip(self._optimiser.param_groups, self._readings, strict=True):
            rate = reading.encoder.learning_rate * (_TRAINED_RATE if reading.is_trained else 1)
            group["lr"] = rate * min(1 - progress, 0.01 + progress / _WARM_UP)
        self._optimiser.step()
        self._optimiser.zero_grad()
