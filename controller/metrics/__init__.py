"""Prometheus metrics: Kueue's principal ones, and Muster's own."""
