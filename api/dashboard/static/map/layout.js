// Where each domain and node of a pool goes on its canvas.

const PADDING = 5;
const BETWEEN_DOMAINS = 8;
const LABEL_WIDTH = 40;
export const LABEL_HEIGHT = 18;

// The more nodes, the smaller: the most nodes, and a node's least width, height and gap.
const SIZES = [
  [160, 88, 24, 3],
  [700, 32, 14, 2],
  [2000, 16, 12, 2],
  [20_000, 11, 9, 1],
  [Infinity, 5, 4, 1],
];

export function cellSize(nodes) {
  const [, width, height, gap] = SIZES.find(([most]) => nodes <= most);
  return { width, height, gap };
}

// Sets `box` on each domain and node, and returns the height of it all.
export function arrange(domains, least, room) {
  const mostColumns = Math.max(1, Math.floor((room - 2 * PADDING) / (least.width + least.gap)));
  const columnsOf = ({ nodes: { length } }) => {
    const squarish = Math.max(
      2 ** Math.round(Math.log2(Math.sqrt(length))),
      Math.ceil(LABEL_WIDTH / least.width),
    );
    return Math.min(domains.length > 1 ? squarish : length, mostColumns);
  };
  const cell = widened(least, columnsOf(domains[0]), room);
  const [stepX, stepY] = [cell.width + cell.gap, cell.height + cell.gap];
  let [x, y, rowHeight] = [0, 0, 0];
  for (const domain of domains) {
    const columns = Math.min(
      columnsOf(domain),
      Math.max(1, Math.floor((room - 2 * PADDING + cell.gap) / stepX)),
    );
    const top = domain.label ? LABEL_HEIGHT : PADDING;
    const width = widthOf(cell, columns);
    const height = Math.ceil(domain.nodes.length / columns) * stepY - cell.gap + top + PADDING;
    if (x > 0 && x + width > room) [x, y, rowHeight] = [0, y + rowHeight + BETWEEN_DOMAINS, 0];
    domain.box = { x, y, width, height };
    domain.nodes.forEach((node, index) => {
      const [left, down] = [(index % columns) * stepX, Math.floor(index / columns) * stepY];
      node.box = { x: x + PADDING + left, y: y + top + down, width: cell.width, height: cell.height };
    });
    x += width + BETWEEN_DOMAINS;
    rowHeight = Math.max(rowHeight, height);
  }
  return y + rowHeight;
}

const widthOf = (cell, columns) => columns * (cell.width + cell.gap) - cell.gap + 2 * PADDING;

// So that a row of like domains fills the room.
function widened(cell, columns, room) {
  const each = widthOf(cell, columns) + BETWEEN_DOMAINS;
  const inRow = Math.max(1, Math.floor((room + BETWEEN_DOMAINS) / each));
  const spare = Math.max(0, (room + BETWEEN_DOMAINS) / inRow - each);
  return { ...cell, width: cell.width + Math.floor(Math.min(spare / columns, cell.width / 2)) };
}

export function nodeAt(domains, x, y) {
  const holds = ({ box }) =>
    x >= box.x - 1 && x <= box.x + box.width + 1 && y >= box.y - 1 && y <= box.y + box.height + 1;
  return domains.find(holds)?.nodes.find(holds);
}

// The nearest node in a direction, which is one of [±1, 0] and [0, ±1].
export function neighbour(nodes, from, [dx, dy]) {
  const OFF_COURSE = 1000;
  let [best, least] = [from, Infinity];
  for (const node of nodes) {
    const [x, y] = [node.box.x - from.box.x, node.box.y - from.box.y];
    const ahead = x * dx + y * dy;
    const cost = ahead + OFF_COURSE * Math.abs(x * dy + y * dx);
    if (ahead > 0 && cost < least) [best, least] = [node, cost];
  }
  return best;
}
