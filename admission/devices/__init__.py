"""Dynamic resource allocation: devices as quota, and as resources of nodes."""
