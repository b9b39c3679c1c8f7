"""Export and lint for each target."""
