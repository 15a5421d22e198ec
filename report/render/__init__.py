"""Render the rows of `report.tables` as pages, emails, CSV, JSON and terminal text."""
