// The page: signing in, the request box, the stop button, the instruments and the list of runs.

import { api, listen, setToken, SignedOut } from "./api.js";
import { byId, el, fill, notify, reporting, status } from "./dom.js";
import { showActivity, showRun } from "./run.js";

let chosen = null;
let runs = [];
let activity = {};
let drawn = "";
let drawing = false;
let stream = new AbortController();

async function drawChosenRun() {
  if (drawing) return;
  drawing = true;
  try {
    for (;;) {
      const row = runs.find((run) => run.run_id === chosen);
      const version = `${chosen} ${row?.entries} ${row?.status}`;
      if (!chosen || version === drawn) return;
      const run = await api(`runs/${encodeURIComponent(chosen)}`);
      drawn = version;
      showRun(run);
      showActivity(activity[chosen]);
    }
  } catch (error) {
    notify(error.message, true);
  } finally {
    drawing = false;
  }
}

function choose(run) {
  chosen = run;
  showRuns(runs);
}

function showRuns(latest) {
  runs = latest;
  chosen ??= (runs.find((run) => ["waiting", "running"].includes(run.status)) ?? runs[0])?.run_id;
  const waiting = runs.filter((run) => run.status === "waiting").length;
  document.title = `${waiting ? `(${waiting} waiting) ` : ""}sciborg console`;
  const open = (run) => () => {
    choose(run.run_id);
    scrollTo(0, 0);
  };
  const rows = runs.map((run) => el("li", {},
    el("button", { type: "button", "aria-current": run.run_id === chosen, click: open(run) },
      status(run.status), el("span", {}, run.title), el("span", { class: "dim" }, run.started.slice(5, 16)))));
  fill(byId("runs"), rows.length ? rows : el("li", { class: "dim" }, "None yet."));
  drawChosenRun();
}

function showInstruments(instruments) {
  const chart = (svg) => new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
  fill(byId("instruments"), Object.entries(instruments).map(([name, now]) => {
    const notes = [now.simulated && "simulated", now.held_by && `held by ${now.held_by}`];
    return el("article", { class: now.fault ? "card faulted" : "card", "aria-label": name },
      el("div", { class: "spread" },
        el("h2", {}, name), el("span", { class: "dim" }, notes.filter(Boolean).join(", "))),
      el("div", {}, now.charts.map(chart)),
      el("p", { class: now.fault ? "" : "dim" }, now.text),
      el("ul", { class: "chips", "aria-label": "Allowed now" },
        now.allowed.map((command) => el("li", {}, command))));
  }));
}

function signedIn(yes) {
  byId("sign-in").hidden = yes;
  document.querySelector("main").hidden = !yes;
}

async function connect() {
  stream.abort();
  const { signal } = (stream = new AbortController());
  while (!signal.aborted) {
    try {
      await listen({
        state: showInstruments,
        runs: showRuns,
        activity: (now) => showActivity((activity = now)[chosen]),
        problem: (text) => {
          signedIn(true);
          notify(text ?? "", true);
        },
      }, signal);
    } catch (error) {
      if (error instanceof SignedOut) {
        signedIn(false);
        return notify(error.message, true);
      }
    }
    if (signal.aborted) return;
    notify("The server does not answer, so this page is out of date.", true);
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}

byId("stop").addEventListener("click", async () => {
  notify("Stopping…");
  try {
    const record = await api("stop", {});
    notify(record.answer, record.status !== "done");
  } catch (error) {
    notify(`NOT STOPPED: ${error.message} Run “sciborg stop”, or use the hardware's own.`, true);
  }
});

byId("ask").addEventListener("submit", reporting(async ({ target }) => {
  const run = target.querySelector("button");
  run.disabled = true;
  try {
    const task = { request: byId("request").value, dry_run: byId("dry-run").checked };
    choose((await api("runs", task)).run_id);
    if (!task.dry_run) byId("request").value = "";
    notify("");
  } finally {
    run.disabled = false;
  }
}));

byId("sign-in").addEventListener("submit", reporting(() => {
  setToken(byId("token").value);
  connect();
}));

addEventListener("keydown", (event) => event.key === "Escape" && byId("receipt").close());

function start() {
  if (location.hash.startsWith("#token=")) {
    setToken(location.hash);
    history.replaceState(null, "", "/");
  }
  connect();
}

addEventListener("hashchange", start);
start();
