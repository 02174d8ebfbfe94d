"""Where objects live: a Kubernetes API server, or SQL."""
