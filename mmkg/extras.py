"""The heavy dependencies that only one command has."""

import re
from importlib.metadata import requires
from importlib.util import find_spec

from mmkg_datasets.errors import InputError


def need(extra: str) -> None:
    """The message names the packages themselves, which works however mmkg was installed."""
    wanted = [line.partition(";")[0].strip() for line in requires("mmkg") or () if f'extra == "{extra}"' in line]
    if any(find_spec(re.split(r"[^\w-]", one)[0].replace("-", "_")) is None for one in wanted):
        command = " ".join(f'"{one}"' for one in wanted)
        raise InputError(f"`{extra}` needs more packages (the extra [{extra}]). Install them: pip install {command}")
