"""What the tests, the benchmarks and the fuzzers share. It holds no test."""
