// The HTTP API. The token is kept for this tab only, and is sent only in a header.

export class SignedOut extends Error {}

export const hasToken = () => Boolean(sessionStorage.getItem("token"));

export function setToken(token) {
  sessionStorage.setItem("token", token.trim().replace(/^.*#token=/, ""));
}

// A new tab asks those that are open, so that a run's address can be opened in one.
export function shareToken(onGiven) {
  const tabs = new BroadcastChannel("token");
  tabs.onmessage = ({ data }) => {
    if (data === null && hasToken()) tabs.postMessage(sessionStorage.getItem("token"));
    if (data && !hasToken()) onGiven(setToken(data));
  };
  if (!hasToken()) tabs.postMessage(null);
}

export async function send(path, { body, ...options } = {}) {
  if (!hasToken()) throw new SignedOut("Give the token to connect.");
  const response = await fetch(`/api/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${sessionStorage.getItem("token")}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
    cache: "no-store",
    ...options,
  }).catch(() => Promise.reject(new TypeError("The server does not answer.")));
  if (response.status === 401) throw new SignedOut("The token is wrong.");
  if (!response.ok) {
    const reply = await response.json().catch(() => ({}));
    throw new Error(reply.detail ?? `The server answered ${response.status}.`);
  }
  return response;
}

export const get = async (path, options) => (await send(path, options)).json();
export const post = (path, body = {}, options = {}) => get(path, { body, ...options });

// Requests without credentials have connections of their own in a browser, so this one waits
// behind no other. The second try is for a proxy that wants its cookie.
export const sendStop = () => post("page/stop", {}, { credentials: "omit", priority: "high" }).catch(() => post("page/stop"));

export async function download(path, name) {
  // As bytes: a page opened from here would run as this one.
  const bytes = new Blob([await (await send(path)).blob()], { type: "application/octet-stream" });
  save(bytes, name);
}

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const runPath = (id) => `runs/${encodeURIComponent(id)}`;
