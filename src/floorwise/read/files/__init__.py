"""Bytes to text, cells and JSON, however the file was saved.

- ``caps``: how large an input may be.
- ``text``: archives, compression and encodings. ``spreadsheet`` turns a sheet into such text.
- ``delimited``: finding a CSV file's header and delimiter.
- ``documents``: parsing one JSON document, and looking into it. ``entries`` streams a log of many.
- ``settings``: TOML files of options.
- ``stores``: files in S3 and Google Cloud Storage.
"""
