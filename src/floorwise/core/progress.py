"""Long work says what it is doing through the ``floorwise`` logger; the command line shows it."""

from __future__ import annotations

import logging

LOGGER = logging.getLogger("floorwise")


def step(message: str) -> None:
    """Announce the step that starts now."""
    LOGGER.info("%s", message)
