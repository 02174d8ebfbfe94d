"""Places a Workload that reserved its quota before its nodes existed, once its admission checks are ready."""

from dataclasses import replace

from admission.gangs import with_leaves
from admission.reasons import NodeShortage
from admission.searches import SearchPending
from admission.siting import Site, put_on_nodes, sites_of_grant
from admission.state import State
from admission.tracked import Repair, Tracked
from crds.workload import Workload
from placement.cluster import Layer
from placement.groups import PodGroup


def place_when_provisioned(state: State, record: Tracked) -> None:
    grant, queue = record.grant, state.catalog.rules.get(record.queue or "")
    ready = all(check.state == "Ready" for check in record.workload.status.admission_checks)
    if grant is None or queue is None or record.promised or not (record.intact and ready):
        return
    sites = sites_of_grant(state, queue, record.demand, grant)
    if not isinstance(sites, NodeShortage):
        sites = tuple(_steered(site, record.workload) for site in sites)
    try:
        spots = put_on_nodes(state, queue.name, sites, Layer.BOTH)
    except SearchPending:
        spots = NodeShortage(min(grant.flavors), "an exact search is running")
    if isinstance(spots, NodeShortage):
        # The autoscaler answers before its nodes have joined the cluster.
        state.agenda.awaiting_nodes[record] = str(spots)
        state.agenda.unwritten[record] = None
    else:
        record.repair = Repair((), grant.on(spots))
        state.settle(record)


def _steered(site: Site, workload: Workload) -> Site:
    """With the node selectors and tolerations that the checks will add to the pods."""

    def steered(group: PodGroup) -> PodGroup:
        nodes = group.nodes
        for check in workload.status.admission_checks:
            for update in (each for each in check.pod_set_updates if each.name == group.name):
                selector = (*nodes.selector, *sorted(update.node_selector.items()))
                nodes = replace(nodes, selector=selector, tolerations=nodes.tolerations + update.tolerations)
        return replace(group, nodes=nodes)

    return replace(site, gang=with_leaves(site.gang, steered))
