"""What AWS says that things cost: its list and spot prices, and the bill. Nothing here knows the history."""
