"""Fetching the daily job's report from AdMob or Ad Manager, through Google's own clients.

In reading order:

``settings``  has the table ``[pull]``, and each vendor's names for the labels.
``fetching``  directs a fetch: which days to ask for, and which of the replies to believe.
``folder``    keeps a file for each day, and a note of the days that are final.
``vendor``    has what the vendors share: the form of a reply, the credentials and the errors.
``admob`` and ``ad_manager``
              each speak to one vendor. They import its client, so only a fetch imports them.
"""
