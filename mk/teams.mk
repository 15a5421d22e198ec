.PHONY: bench-teams

bench-teams: dev ## Measure what the statements of 200 teams add to a month's report
	$(BIN)/python -m benchmarks.teams $(ARGS)
