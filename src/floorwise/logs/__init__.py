"""Log files to one row per auction, with an audit."""
