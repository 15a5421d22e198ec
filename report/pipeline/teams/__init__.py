"""The teams' own statements and alerts. `stage.py` is their part of the job, and `on_demand.py` that of `render`."""
