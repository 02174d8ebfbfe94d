"""Why Workloads wait: the pending order, and the explanation of one."""
