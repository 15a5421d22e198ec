.PHONY: watch-trial bench-watch

watch-trial: dev servers ## Watch ten minutes of short Spark runs on a real API server, and compare with the truth
	$(WITH_SERVERS) $(BIN)/python -m benchmarks.watching.trial $(ARGS)

bench-watch: dev servers ## Measure a call of `watch`, and the job's own monthly cost on AWS
	$(WITH_SERVERS) $(BIN)/python -m benchmarks.watching.calls
	$(WITH_SERVERS) $(BIN)/python -m benchmarks.watching.aws_cost
