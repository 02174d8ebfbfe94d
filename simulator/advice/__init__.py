"""The smallest change that lets a waiting Workload in, found by trying changes on the real engine."""
