"""Benchmarks. Each figure is a ratio to a peer that ran in the same run."""
