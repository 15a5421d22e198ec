"""A seeded, simulated cluster that knows its true hours. It shares no code with the product that it checks.

Start at `simulation.py`, which runs a `Scenario` such as those in `presets.py`.
"""
