"""Ad stacks' and tenders' own logs. Each reader turns one format into rows of bids, and copies only what it names.

- ``events``: telling the formats of JSON events apart.
- ``flat``: the rows that they all become, and the table ``events`` in which those wait.
- ``prebid_js``, ``openrtb``, ``prebid_server``, ``ocds``: the readers. ``sale_terms`` finds OpenRTB's floors.
- ``event_layout``: what is settled over all the events at once.
- ``ad_manager``: Google Ad Manager's bid files, which are tables already.
"""
