// Draws one pool. A node is a bar, which its gangs fill from the left.

import { LABEL_HEIGHT } from "./layout.js";

// Browsers give no canvas with a longer side.
const LONGEST_SIDE = 16_000;
const DIMMED = 0.15;
const SMALLEST_TICK = 6;
const ROOM_FOR_NAME = 80;
// Dark in both themes, since the gangs' colours are the same in both.
const NAME_INK = "#0b0e15";

// `look` gives `colourOf(gang)`, and `standsOut(node, gang)` if only some are wanted.
export function paint(canvas, pool, width, height, look) {
  const density = Math.min(devicePixelRatio, LONGEST_SIDE / Math.max(height, 1));
  Object.assign(canvas, { width: Math.round(width * density), height: Math.round(height * density) });
  canvas.style.height = `${height}px`;
  const style = getComputedStyle(canvas);
  const inks = Object.fromEntries(
    ["sunken", "idle", "other", "quiet", "bad", "card"].map((name) => [
      name,
      style.getPropertyValue(`--${name}`),
    ]),
  );
  const pen = canvas.getContext("2d");
  pen.scale(density, density);
  pen.font = `11px ${style.fontFamily}`;
  for (const domain of pool.domains) paintDomain(pen, domain, inks);
  for (const node of pool.nodes) paintNode(pen, node, inks, look, pool.countsDevices);
}

function paintDomain(pen, { box, label, path }, inks) {
  pen.fillStyle = inks.sunken;
  pen.beginPath();
  pen.roundRect(box.x, box.y, box.width, box.height, 5);
  pen.fill();
  if (!label) return;
  const room = box.width - 10;
  const text = pen.measureText(label).width <= room ? label : shortened(pen, path.at(-1), room);
  pen.fillStyle = inks.quiet;
  pen.fillText(text, box.x + 5, box.y + LABEL_HEIGHT - 5);
}

// Keeps the end, which is where the names of racks and of jobs differ.
function shortened(pen, text, room) {
  const { width } = pen.measureText(text);
  return width <= room ? text : `…${text.slice(-Math.max(1, Math.floor((text.length * room) / width) - 2))}`;
}

function paintNode(pen, node, inks, look, countsDevices) {
  const { x, y, width, height } = node.box;
  const unit = width / Math.max(node.capacity, node.used, 1);
  let filled = 0;
  const fill = (amount, colour, gang) => {
    const [from, to] = [filled, (filled += amount)].map((edge) => Math.round(edge * unit));
    pen.globalAlpha = !look.standsOut || look.standsOut(node, gang) ? 1 : DIMMED;
    pen.fillStyle = colour;
    pen.fillRect(x + from, y, to - from, gang?.stopping ? height / 2 : height);
  };
  pen.fillStyle = inks.idle;
  pen.fillRect(x, y, width, height);
  for (const { gang, amount } of node.held) fill(amount, look.colourOf(gang), gang);
  if (node.used > filled) fill(node.used - filled, inks.other, null);
  const { gang, amount } = node.held[0] ?? {};
  if (width >= ROOM_FOR_NAME && amount === node.capacity && gang.namespace && !gang.stopping) {
    pen.fillStyle = NAME_INK;
    pen.fillText(shortened(pen, gang.name, width - 12), x + 6, y + height / 2 + 4);
  } else if (countsDevices && unit >= SMALLEST_TICK) {
    pen.globalAlpha = 0.5;
    pen.fillStyle = inks.card;
    for (let tick = 1; tick < node.capacity; tick++) pen.fillRect(x + Math.round(tick * unit), y, 1, height);
  }
  pen.globalAlpha = 1;
  if (node.state !== "Ready") strikeOut(pen, node, inks);
}

function strikeOut(pen, { box: { x, y, width, height }, state }, inks) {
  pen.strokeStyle = inks.bad;
  pen.lineWidth = 1.5;
  pen.beginPath();
  pen.moveTo(x, y + height);
  pen.lineTo(x + width, y);
  if (state === "NotReady") {
    pen.moveTo(x, y);
    pen.lineTo(x + width, y + height);
  }
  pen.stroke();
}
