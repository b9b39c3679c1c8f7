"""``floorwise serve``: the live floors file for pages and servers, and a collector of auction events.

- ``running``: starts the server, on a port that ``listening`` opens.
- ``app``: the routes, and the files that they hand out.
- ``collector``: takes posts of events, or refuses them.
- ``events``: the fields of an event that are kept.
- ``journal``: stores events until they become a log file.
- ``floorwise.js``: the script for the page, which applies the floors and posts the events.
"""
