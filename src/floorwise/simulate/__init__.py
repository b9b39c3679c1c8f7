"""Markets whose best reserve is known."""
