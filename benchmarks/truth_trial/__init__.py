"""A trial that knows the truth. It shares no code with floorwise, and uses only what a user can.

1. ``market.py`` draws bidders and auctions, and ``rules.py`` says in plain code what any floors earn on them.
2. ``options.py`` says what each option of ``fit`` means for a market, and ``drawing.py`` draws many options together.
3. ``exporting.py`` writes the log as those options describe it, and ``habits.py`` adds what needs no option.
4. ``checking.py`` runs the commands, and compares every figure that they state with the truth.

``reports.py``, ``catalogues.py`` and ``ledgers.py`` do the same for the jobs whose figures are of another kind.
"""
