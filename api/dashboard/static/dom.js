// Builds elements and updates them in place. A string only ever becomes a text node.

const SVG = "http://www.w3.org/2000/svg";

export const h = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS(SVG, tag), attributes, children);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value === null || value === undefined || value === false) continue;
    if (name.startsWith("on")) element[name] = value;
    // The Content-Security-Policy forbids the style attribute, but not this.
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodesOf(children));
  return element;
}

function nodesOf(children) {
  return children
    .flat(Infinity)
    .filter((child) => child !== null && child !== undefined && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : document.createTextNode(child)));
}

// Makes `parent` look as if it held `children`, but keeps the nodes that it has, and with them focus,
// selection and scroll. Give rows a `data-key`, so that a focused link never turns into another.
export function show(parent, ...children) {
  const focused = document.activeElement;
  reconcile(parent, nodesOf(children));
  if (focused?.isConnected && document.activeElement !== focused) focused.focus({ preventScroll: true });
}

// For elements that look after themselves, and so must be put in as they are.
export function hold(parent, elements) {
  for (const child of [...parent.children]) if (!elements.includes(child)) child.remove();
  elements.forEach(
    (element, index) => element.parentNode || parent.insertBefore(element, parent.children[index]),
  );
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function reconcile(parent, wanted) {
  const spare = new Map();
  for (const node of parent.childNodes) {
    if (!spare.has(identity(node))) spare.set(identity(node), []);
    spare.get(identity(node)).push(node);
  }
  const kept = wanted.map((node) => {
    const old = spare.get(identity(node))?.shift();
    return old ? update(old, node) : node;
  });
  const keeping = new Set(kept);
  for (const node of [...parent.childNodes]) if (!keeping.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of kept) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  old.onclick = fresh.onclick;
  reconcile(old, [...fresh.childNodes]);
  return old;
}
