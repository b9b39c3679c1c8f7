"""Prebid floors files. ``target`` writes one, and ``lint`` checks one. ``policy/prebid_file.py`` reads one.

Three programs run them, and differ in details: Prebid.js ("the browser"), and Prebid Server in Go and in Java.
"""
