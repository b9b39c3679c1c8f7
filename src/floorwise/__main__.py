"""``python -m floorwise``."""

from floorwise.apps.cli.entry import main

main()
