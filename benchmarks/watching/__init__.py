"""Trials and benchmarks of watching. docs/watching.md has their results."""
