"""The stages of the job. They connect the pure packages to the clusters, the history and the output.

`plan` turns the settings into the values that each stage needs, and `report.job` runs the stages in the order that
docs/architecture.md lists. `check`, `explain`, `on_demand`, `recommend`, `rewind` and `manifests` serve the commands
outside the schedule.
"""
