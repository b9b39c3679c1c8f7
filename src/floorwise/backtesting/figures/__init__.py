"""The figures that a backtest states beside its lift."""
