"""The command line: argument parsing and printing only. In reading order:

entry       The entry point.
main        Runs a command, and turns a failure into a message and an exit status.
app         The list of commands.
options     Options that several commands share.
help        Which of them --help and --help-all show.
outputs     The files that a command writes.
learning    demo, audit, fit, backtest and what-if. The demo's data and runs are in ``demo``.
next_step   The command to run after a fit.
simulating  simulate.
applying    explain, predict, catalogue, export and lint.
live        experiment plan and experiment read.
loop        init, run and serve.
page        ui.

Commands import what is slow only when they run, so that ``--help`` is quick.
"""
