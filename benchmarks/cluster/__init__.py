"""Drives controllers on a real control plane, side by side."""
