"""``python -m floorwise``."""

from floorwise.cli.main import main

main()
