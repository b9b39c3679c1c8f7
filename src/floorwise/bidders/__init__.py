"""What a log hides about bidders, and the scenarios for how they behave."""
