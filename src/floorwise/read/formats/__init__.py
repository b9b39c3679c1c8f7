"""Ad stacks' own logs. Each module turns one format into rows of bids, and copies nothing that it does not name."""
