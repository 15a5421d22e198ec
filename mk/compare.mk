.PHONY: compare-commit

compare-commit: dev ## Check that every CSV file and SQL view equals that of BASE=<commit>
	$(if $(BASE),,$(error Name the commit to compare with, as in: make compare-commit BASE=main))
	$(WITH_SERVERS) $(BIN)/python -m benchmarks.compare --base $(BASE) $(ARGS)
