"""The nightly job: read, check, decide, publish."""
