"""``python -m floorwise``."""

from floorwise.cli.entry import main

main()
