"""The benchmarks. Each prints a table, with the aim beside every figure."""
