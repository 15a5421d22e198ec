.PHONY: bench-fleet

bench-fleet: dev ## Time entire runs over fleets of 1, 10 and 20 clusters
	$(BIN)/python -m benchmarks.fleet $(ARGS)
