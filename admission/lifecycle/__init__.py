"""A Workload's life cycle: the changes to its status, and the rules that call for them."""
