"""Floors from a report of daily totals.

A report gives the requests, impressions and revenue of each *cell* (such as an ad unit in a country) on each day, under
that day's floor. It has no auctions to replay, and a day shows just one point of a cell's curves. So the cells learn
from each other, and floors are varied on purpose. In reading order:

history     The report as a grid of cells and days.
panel       Bayesian least squares on such a grid, which both models use.
flow        Where a request goes once a floor has refused it: retries and waterfalls.
fill        The model of the share of requests that sell, at any floor.
revenue     The model of revenue at any floor, which is built on the fill.
response    Both models fitted together, and what they forecast for given floors.
missed_changes  Which planned changes of floor the report shows were not made.
choice      The best floors within the seller's limits.
varying     How to vary them, so that later reports teach more.
projection  What the chosen floors would gain.
findings    What keeps a report from proving that.
result      The verdict, and all that ``fit`` returns.
fit         ``fit`` on a report, which walks through all of these.
"""
