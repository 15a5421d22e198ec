.PHONY: bench-advice bench-savings

bench-advice: dev ## Backtest the advice beside VPA and KRR, on the usage traces in TRACES=FOLDER
	$(BIN)/python -m benchmarks.advice $(TRACES) $(ARGS)

bench-savings: dev ## Apply the advice to a simulated cluster, and compare the saving with the stated one
	$(BIN)/python -m benchmarks.savings
