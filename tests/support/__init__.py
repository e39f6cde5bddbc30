"""Builders and reference implementations, shared by the tests and the benchmarks."""
