"""The parts of analysis/benchmark.py."""
