"""From forecasts and findings to a verdict."""
