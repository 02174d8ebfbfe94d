"""TPU shapes, turned into the levels, slices and node filters that the search knows."""
