"""Tables of entity, attribute and value."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mmkg_datasets.errors import counted, examples
from mmkg_datasets.tables import as_table, with_plain_number

COLUMNS = ["entity", "attribute", "value"]

Fact = tuple[str, str, str]


def read_attributes(source: Any, kind: str, notices: list[str]) -> pd.DataFrame:
    """From a table, or from a mapping such as {"Portugal": {"coast": "coastal"}}."""
    if isinstance(source, Mapping):
        source = [
            (entity, attribute, one)
            for entity, row in source.items()
            for attribute, value in (row.items() if isinstance(row, Mapping) else row)
            for one in (value if isinstance(value, list | tuple | set) else [value])
        ]
    frame = as_table(source, COLUMNS, kind, notices, may_be_empty=["value"]).to_pandas(ignore_metadata=True)
    if blank := int((frame["value"] == "").sum()):
        notices.append(f"{kind}: left out {counted(blank, 'row')} with no value.")
    if kind == "numeric_attributes":
        frame["value"] = frame["value"].map(with_plain_number).astype(frame["entity"].dtype)
    frame = frame[frame["value"] != ""].drop_duplicates().sort_values(COLUMNS, ignore_index=True)
    if kind == "numeric_attributes":
        is_number = np.isfinite(pd.to_numeric(frame["value"], errors="coerce").astype(float))
        if others := frame["value"][~is_number].tolist():
            notices.append(
                f"{kind}: training leaves out {counted(len(others), 'value')} such as {examples(others)}. "
                "Write a number as 1234.5, with no unit and no comma between thousands."
            )
    return frame


def facts(frame: pd.DataFrame | None) -> list[Fact]:
    return [] if frame is None else list(zip(*(frame[column].tolist() for column in COLUMNS), strict=True))


def by_entity(rows: Iterable[Fact]) -> dict[str, list[tuple[str, str]]]:
    found = defaultdict(list)
    for entity, attribute, value in sorted(set(rows)):
        found[entity].append((attribute, value))
    return dict(found)
