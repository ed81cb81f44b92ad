"""Results as text for a terminal, and as JSON."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def records(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """For JSON, which has no NaN."""
    names, columns = list(rows.columns), (column.tolist() for _, column in rows.items())
    return [
        {k: None if cell != cell else cell for k, cell in zip(names, row, strict=True)}
        for row in zip(*columns, strict=True)
    ]


def table(rows: Sequence[Mapping[str, Any]]) -> str:
    """Aligned columns under the first row's keys: text to the left, numbers to the right."""
    if not rows:
        return "(none)"
    columns = []
    for key in rows[0]:
        cells = [key.replace("_", " ").replace("mrr", "MRR"), *(_cell(row[key]) for row in rows)]
        width, is_text = max(map(_width, cells)), any(isinstance(row[key], str) for row in rows)
        gaps = [" " * (width - _width(cell)) for cell in cells]
        columns.append([cell + gap if is_text else gap + cell for cell, gap in zip(cells, gaps, strict=True)])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 100 else f"{value:.3f}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return printable("" if value is None else str(value))


def printable(text: str) -> str:
    """A label must not steer the terminal."""
    return "".join(ascii(sign)[1:-1] if unicodedata.category(sign) == "Cc" else sign for sign in text)


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(sign) else 1 + (unicodedata.east_asian_width(sign) in "WF") for sign in text)
