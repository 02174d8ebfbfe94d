"""Quota arithmetic over a tree of cohorts and ClusterQueues."""
