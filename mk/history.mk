.PHONY: bench-accuracy bench-history bench-month bench-cost-views

bench-accuracy: dev ## Compare the history's hours with a simulated cluster's true ones
	$(BIN)/python -m benchmarks.accuracy $(ARGS)

bench-history: dev servers ## Measure the history's size after a year, and a large month's report
	$(BIN)/python -m benchmarks.history small
	$(WITH_SERVERS) $(BIN)/python -m benchmarks.history large

bench-cost-views: dev servers ## Time the cost views for a day and a month, in a year of a large cluster
	$(WITH_SERVERS) $(BIN)/python -m benchmarks.cost_views $(ARGS)

bench-month: dev ## Measure the memory of a month's report with 16,000 uniquely named pods a day
	$(BIN)/python -m benchmarks.month $(ARGS)
