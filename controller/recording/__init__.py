"""Keeps the usage ledger in step with the Workloads."""
