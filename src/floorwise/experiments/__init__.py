"""Planning and reading live tests, in which traffic is split at random between arms that have different floors.

``jobs`` has the two jobs that ``floorwise.experiment`` calls. Reading a test goes through these files, in order:

- ``totals``: turns a report of each arm's totals into a log.
- ``arms``: which arm each auction ran in.
- ``timeline`` and ``units``: the randomisation unit, and the strata within which arms are compared.
- ``outcomes``: each auction's revenue, and its prediction for a CUPED-like adjustment.
- ``opportunities``: logs that lack some revenue, or the auctions that went unfilled.
- ``sequences`` and ``clusters``: confidence sequences for small units, and a jackknife for large ones.
- ``measurement``: each arm's lift and interval.
- ``measuring``: runs those steps, and checks the test, as for a sample-ratio mismatch.
- ``reactions``: a correction for arms that share bidders' budgets.
- ``detail`` and ``response``: the test by day and by segment, and the floors to try next.

Planning a test takes these:

- ``plan``: the arms' shares and the sample size, when each auction draws its arm.
- ``designs``: a switchback, clusters and a budget split, for bidders who react.
- ``follow_up``: the target and the lift of the test that is offered after a fit.
"""
