// What the page knows: the server's live parts, what each view has fetched, and its own small state.

import { get, SignedOut } from "./api.js";
import { redraw } from "./dom.js";

const LATE = 3000;
export const live = { parts: {}, heardAt: null, isLost: false, signIn: null, error: null, skew: 0, polls: 0 };
const kept = new Map();
let used = new Set();
let mark = "";
let wake = () => {};

// State that lasts for as long as some view asks for it.
export function remember(key, make = () => ({})) {
  used.add(key);
  if (!kept.has(key)) kept.set(key, make());
  return kept.get(key);
}

export function forgetTheRest() {
  for (const key of kept.keys()) if (!used.has(key)) kept.delete(key);
  used = new Set();
}

// The latest answer for `path`, which is asked for again when that or `version` changes.
export function fetched(key, path, version = "", load = get) {
  const found = remember(`fetched ${key}`);
  const wanted = `${path} ${version}`;
  const mayRetry = found.isTransient && live.polls > found.failedAt + 2;
  if (!found.isLoading && (found.wanted !== wanted || mayRetry)) {
    Object.assign(found, { wanted, isLoading: true });
    load(path)
      .then((data) => Object.assign(found, { data, path, error: null, isTransient: false }))
      .catch((error) => Object.assign(found, { error: error.message, isTransient: error instanceof TypeError, failedAt: live.polls }))
      .finally(() => redraw((found.isLoading = false)));
  }
  return found;
}

// Wraps a handler. While it works `state.isBusy` is set, and its failure is kept in `state.error`.
export const acting = (state, work) => async (event) => {
  event?.preventDefault();
  if (state.isBusy) return;
  Object.assign(state, { isBusy: true, error: null });
  try {
    await work(event);
  } catch (error) {
    state.error = error.message;
  }
  state.isBusy = false;
  lookNow();
  redraw();
};

// For a failure that must be seen even if its button has gone by then.
export const announcing = (work) => async (event) => {
  const state = {};
  await acting(state, work)(event);
  live.error = state.error;
};

export const lookNow = () => wake();
export const serverTime = () => Date.now() / 1000 + live.skew;

export const instruments = () => Object.entries(live.parts)
  .filter(([name]) => name.startsWith("instrument "))
  .map(([name, now]) => ({ name: name.slice("instrument ".length), ...now }));

// Changes whenever a run may have.
export function versionOf(id) {
  const { runs = [], going = [], attention = [] } = live.parts;
  const row = [...going, ...runs, ...attention].find((run) => run.run_id === id);
  return row ? `${row.entries} ${row.status}` : `old ${Math.floor(live.polls / 10)}`;
}

export const versionOfRuns = () => ["runs", "going", "attention"]
  .flatMap((part) => (live.parts[part] ?? []).map((run) => run.run_id + run.status)).join();

// No connection is held open, since a browser has only six for all of its tabs.
export async function keepLooking() {
  document.addEventListener("visibilitychange", lookNow);
  for (;;) {
    const woken = new Promise((resolve) => (wake = resolve));
    const askedAt = Date.now();
    try {
      const fresh = await get(`page/feed?since=${mark}`, { signal: AbortSignal.timeout(LATE) });
      const [epoch] = fresh.mark.split(".");
      if (epoch !== live.epoch) Object.assign(live, { epoch, parts: {} });
      mark = fresh.mark;
      Object.assign(live.parts, fresh.parts);
      Object.assign(live, { heardAt: askedAt, isLost: false, signIn: null, skew: fresh.now - Date.now() / 1000 });
      live.polls += 1;
    } catch (error) {
      if (error instanceof SignedOut) live.signIn = error.message;
      else live.isLost = true;
    }
    redraw();
    await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, document.hidden ? 2000 : 400))]);
  }
}

export function route() {
  const [path, query] = location.hash.slice(1).split("?");
  const [, view = "", id = ""] = path.split("/");
  return { view, id: id.replace(/%[0-9a-f]{2}/gi, ""), query: new URLSearchParams(query) };
}

export const go = (address) => (location.hash = address);
export const addressOf = (run) => `#/runs/${encodeURIComponent(run)}`;
