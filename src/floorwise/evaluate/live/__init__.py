"""Live tests: planning one, reading it, and what to try next."""
