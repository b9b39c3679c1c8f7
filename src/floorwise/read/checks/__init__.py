"""Whether a replay can be believed: does the log fit the auction that we assume, and where does a gain come from?"""
