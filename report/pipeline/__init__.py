"""The stages of the job. They connect the pure packages to the clusters, the history and the output.

`plan` turns the settings into the values that each stage needs. `report.job` then runs `collect`, `store`,
`latest`, `publish` and `mail` in that order. `check` and `on_demand` serve the commands outside the schedule.
"""
