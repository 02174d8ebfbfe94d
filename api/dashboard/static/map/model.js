// The compact answer of /fleet, as objects that point at one another.

import { keyOf } from "../widgets.js";
import { lastPart, unitOf } from "../words.js";

export function unpack(fleet) {
  const gangs = fleet.gangs.map((gang) => ({ ...gang, key: gang.namespace && keyOf(gang), nodes: 0 }));
  const pools = fleet.pools.map((pool) => unpackPool(pool, gangs));
  return { pools, gangs, unplaced: fleet.unplaced };
}

function unpackPool({ flavor, resources, levels, domains }, gangs) {
  const countsDevices = resources[0] !== "cpu";
  const scale = countsDevices ? 1 : 1000;
  const unit = resources.map((resource) => unitOf(resource)).join(" and ");
  const pool = {
    key: [flavor, ...resources, ...levels].join(" "),
    flavor,
    unit,
    countsDevices,
    levels: levels.map(lastPart),
  };
  pool.domains = domains.map(({ path, names, states, capacity, used, held }) => {
    const domain = { path, label: path.join(" › ") };
    domain.nodes = names.map((name, index) => ({
      pool,
      domain,
      name,
      state: states[index],
      capacity: capacity[index] / scale,
      used: used[index] / scale,
      held: held[index].map(([gang, amount]) => ({ gang: gangs[gang], amount: amount / scale })),
    }));
    return domain;
  });
  pool.nodes = pool.domains.flatMap((domain) => domain.nodes);
  for (const node of pool.nodes) {
    for (const { gang } of node.held) {
      gang.nodes += 1;
      // Another team's gang has no name, so its first node tells it from the rest.
      gang.key ||= `${gang.clusterQueue} ${node.name}`;
    }
  }
  return pool;
}
