"""The settings under which files come from the Hugging Face hub."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("mmkg")

# A huge timeout is how users say "wait for ever", and the hub's HTTP library overflows on one above 24 days.
LONGEST_TIMEOUT = 24 * 3600


@contextmanager
def downloading() -> Iterator[None]:
    """The hub's bars are hidden when our own are."""
    from huggingface_hub import constants, utils

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_TIMEOUT)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, LONGEST_TIMEOUT)
    hide = not log.isEnabledFor(logging.INFO) and not utils.are_progress_bars_disabled()
    if hide:
        utils.disable_progress_bars()
    try:
        yield
    finally:
        if hide:
            utils.enable_progress_bars()
