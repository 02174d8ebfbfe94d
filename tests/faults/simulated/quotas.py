"""Kueue's rules for borrowing and lending, worked out from stored objects alone."""

from collections import Counter

from tests.faults.simulated.bodies import name_of, quota_held, reservation_of


def usage_of(workloads):
    """GPUs by ClusterQueue and flavor."""
    usage = Counter()
    for workload in workloads:
        for flavor, gpus in quota_held(workload).items():
            usage[reservation_of(workload)["clusterQueue"], flavor] += gpus
    return usage


class Quotas:
    """One flavor's quotas. ClusterQueues and Cohorts must not share names."""

    def __init__(self, bodies, flavor, usage):
        self._specs = {name_of(body): body["spec"] for body in bodies}
        self._flavor, self._usage = flavor, usage

    def exceeded_for(self, name):
        """The queue or cohort whose limit is passed on the way from `name` to its root, if any."""
        if self._limits(name) is None:
            return name
        for each in self._path(name):
            if self._is_over_limit(each):
                return each
            if self._used(each) <= self._kept(each):
                break
        return None

    def is_within_own_quota(self, name):
        """And no cohort above it is overdrawn, which by Kueue's rule takes from what a queue keeps too."""
        own = self._limits(name) is not None and self._used(name) <= self._owned(name)
        return own and not any(map(self._is_over_limit, self._path(name)))

    def _is_over_limit(self, name):
        allowance = self._limit(name, "borrowingLimit") if self._parent(name) else 0
        return allowance is not None and self._used(name) > self._owned(name) + allowance

    def _path(self, name):
        return [name, *self._path(self._parent(name))] if name else []

    def _limits(self, name):
        groups = self._specs.get(name, {}).get("resourceGroups", ())
        flavors = (flavor for group in groups for flavor in group["flavors"])
        return next((each["resources"][0] for each in flavors if each["name"] == self._flavor), None)

    def _limit(self, name, field):
        text = (self._limits(name) or {}).get(field)
        return None if text is None else int(text)

    def _parent(self, name):
        spec = self._specs.get(name, {})
        return spec.get("cohortName") or spec.get("parentName")

    def _children(self, name):
        return [each for each in self._specs if self._parent(each) == name]

    def _owned(self, name):
        lent = (self._owned(child) - self._kept(child) for child in self._children(name))
        return (self._limit(name, "nominalQuota") or 0) + sum(lent)

    def _kept(self, name):
        lending = self._limit(name, "lendingLimit")
        return 0 if lending is None else max(0, self._owned(name) - lending)

    def _used(self, name):
        drawn = (max(0, self._used(child) - self._kept(child)) for child in self._children(name))
        return self._usage[name, self._flavor] + sum(drawn)
