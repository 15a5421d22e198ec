"""Spark on Kubernetes: what applications declare, and which pods make up each run. Start at `manager`."""
