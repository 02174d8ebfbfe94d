"""Kueue, then Muster, then Kueue again, on one control plane under load."""
