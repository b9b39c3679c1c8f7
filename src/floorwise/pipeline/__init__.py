"""The steps from a log to a verdict, joined into fit, backtest and live tests."""
