// The HTTP API. The token is kept for this tab only, and is sent only in a header.

export class SignedOut extends Error {}

export function setToken(token) {
  sessionStorage.setItem("token", token.trim().replace(/^.*#token=/, ""));
}

export async function send(path, body, signal) {
  const token = sessionStorage.getItem("token");
  if (!token) throw new SignedOut("Give the token to connect.");
  const response = await fetch(`/api/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
    signal,
  });
  if (response.status === 401) throw new SignedOut("The token is wrong.");
  if (!response.ok) {
    const reply = await response.json().catch(() => ({}));
    throw new Error(reply.detail ?? `The server answered ${response.status}.`);
  }
  return response;
}

export const api = async (path, body) => (await send(path, body)).json();

// EventSource cannot send a header, so the stream is read by hand. Returns when it ends.
export async function listen(handlers, signal) {
  const stream = (await send("events", undefined, signal)).body;
  const reader = stream.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const events = (rest + part.value).split("\n\n");
    rest = events.pop();
    for (const event of events) {
      const found = event.match(/^event: (\w+)\ndata: (.*)$/s);
      if (found) handlers[found[1]]?.(JSON.parse(found[2]));
    }
  }
}
