"""A gain must survive the highest baseline that the log cannot rule out."""
