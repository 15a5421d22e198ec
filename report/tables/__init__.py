"""The rows that every output shows. A field's name is its column's name. This package does no I/O."""
