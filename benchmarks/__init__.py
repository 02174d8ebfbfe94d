"""Measurements of speed and of placement quality. Run one with `python -m benchmarks.NAME`."""
