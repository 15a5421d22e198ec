"""A seeded cluster that knows its true hours. It shares no code with what it is used to check."""
