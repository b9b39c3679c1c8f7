"""Tables of rules with wildcards."""
