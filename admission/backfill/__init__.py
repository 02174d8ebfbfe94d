"""Reservations for Workloads that would otherwise wait for ever, and the work that may pass them."""
