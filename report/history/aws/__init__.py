"""Keep what AWS says that things cost, and fill the daily tables from which the cost SQL reads it."""
