.PHONY: bench-bill

bench-bill: dev ## Read a bill of 5 million rows, as gzipped CSV and as Parquet; ARGS="--instances 100" is smaller
	$(BIN)/python -m benchmarks.bill $(ARGS)
