from report.cli import script

script()
