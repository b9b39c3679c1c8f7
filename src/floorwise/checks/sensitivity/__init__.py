"""Sensitivity analysis: whether a gain survives what a log cannot rule out.

Each analysis supposes one fault in the log, as large as the data allow, and replays the auctions as they would then
have run. The lift that a result shows stays the plain one. In reading order:

analyses        The list of analyses, and how a gain is tested against them. Start here to add one.
supposition     What an analysis returns.
unread_rows     Rows that could not be read may go against the gain.
missing_rivals  Some auctions may have been logged without their losing bids.
unlogged_floor  A floor may run already that the log does not state.
segments        Splitting the auctions into segments, within which the last two are judged.
"""
