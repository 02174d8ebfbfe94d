"""Naming seeds on the command line and in MUSTER_TEST_SEEDS."""

import re


def seeds_in(text):
    """ "7,10-12" is 7, 10, 11 and 12."""
    seeds = []
    for part in text.split(","):
        span = re.fullmatch(r"\s*(\d+)(?:-(\d+))?\s*", part)
        if not span or not (named := range(int(span[1]), int(span[2] or span[1]) + 1)):
            raise ValueError(f"{part!r} names no seeds; write them as 7, or 0-999, or 7,10-12")
        seeds += named
    return seeds
