// The part of the address after "#", which says what page is open: #/PAGE/PART/PART?name=value.

export function link(parts, query = {}) {
  const search = new URLSearchParams(query).toString();
  return `#/${parts.map(encodeURIComponent).join("/")}${search && `?${search}`}`;
}

export const workloadLink = ({ namespace, name }) => link(["workloads", namespace, name]);
export const queueLink = (name) => link(["queues", name]);

export function currentAddress() {
  const [path, search] = location.hash.replace(/^#\/?/, "").split("?");
  return { parts: path.split("/").filter(Boolean).map(decoded), query: new URLSearchParams(search) };
}

// Takes a token out of the address, so that it stays out of bookmarks and shared links.
export function takeToken() {
  const found = /^#token=(.*)$/.exec(location.hash);
  if (found) history.replaceState(null, "", location.pathname);
  return found && decoded(found[1]);
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
