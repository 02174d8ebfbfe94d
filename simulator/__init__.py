"""The admission engine on a virtual clock: trace replay, what-if and start estimates."""
