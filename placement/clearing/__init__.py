"""Chooses where a gang goes and who is evicted for it, as one decision."""
