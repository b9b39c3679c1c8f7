"""``floorwise ui``: a page on the user's own machine that leads from a file to floors.

It knows nothing about auctions. Its forms are made from ``floorwise.guide``, its work is done by the public functions,
and its results are the report's own views. The files, in reading order:

- ``running.py``: starting the server on loopback.
- ``app.py``: the routes, and ``guard.py``, which lets in only the user's own page.
- ``study.py``: some files and the answers about them. ``study_pages.py`` has its steps.
- ``job_pages.py``: the weekly routine for a daily report.
- ``work.py``: a task in a process of its own. ``tasks.py`` is what runs there.
- ``workspace.py``: the folders, and ``uploads.py`` for files that arrive.
- ``pages.py``: rendering, and ``wording.py`` for messages that name the page's controls.
"""
