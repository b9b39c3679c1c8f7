"""The HTML report: one file that opens offline.

wording     Words and figures for a reader who has not seen the manual.
choices     A fit's choices, and the chart of the trade between sales and revenue.
changes     The table of old and new floors.
winners     Who gains and who loses.
views       A backtest or a live test as a *view*: a dict of the words, tables and figures that a template needs.
history     The view of floors from a daily report.
page        A view rendered by one of the templates, and written to a file.
"""
