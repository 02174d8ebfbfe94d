"""Forecasts and dry runs: what they start from, where they are computed, and their routes."""
