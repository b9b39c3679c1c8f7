"""Results as people read them: in the terminal, and as an HTML report. In reading order:

terminal    Printing lines, tables, warnings and progress.
show        An audit, a backtest, a fit and an explanation, in the terminal.
summary     A fit on one screen, which ends with the verdict and the next command.
show_live   A live test's plan and reading, in the terminal.
seasons     Sentences on other price levels, for the terminal and the report.
totals      Floors from daily totals, for both.
catalogue   A priced catalogue, for both.
report      The HTML report.
"""
