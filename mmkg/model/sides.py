"""The places in a triple that a query may leave open."""

from typing import Literal

Side = Literal["head", "relation", "tail"]
COLUMN: dict[Side, int] = {"head": 0, "relation": 1, "tail": 2}
