"""From a policy and a problem to forecasts and findings."""
