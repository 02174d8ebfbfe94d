"""The aggregated API `visibility.kueue.x-k8s.io`, which lists pending Workloads in their order."""
