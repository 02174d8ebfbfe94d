"""Choosing whom to evict."""
