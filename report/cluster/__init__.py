"""Collect a cluster's inventory, live (`api`, `auth`) or from files (`dumps`), as typed objects (`objects`)."""
