"""Entire runs of the command, timed from outside. docs/speed.md has the figures."""
