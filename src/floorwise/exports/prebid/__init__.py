"""Prebid floors files: what the browser and the servers can see, and reading, writing and checking a file."""
