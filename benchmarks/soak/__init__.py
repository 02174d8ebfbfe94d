"""Two replicas under load and random faults, on a real control plane. Linux only."""
