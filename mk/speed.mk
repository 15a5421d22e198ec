.PHONY: bench-speed bench-largest

bench-speed: dev servers ## Time an entire run beside kube-resource-report, on a real API server
	$(WITH_SERVERS) $(BIN)/python -m benchmarks.speed comparison $(ARGS)

bench-largest: dev ## Time entire runs at up to 5,000 nodes and 150,000 pods
	$(BIN)/python -m benchmarks.speed largest $(ARGS)
