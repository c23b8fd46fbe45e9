// All runs, to page through, search and filter. The address holds the search.

import { h } from "./dom.js";
import { dim, pager, problem, select, status } from "./parts.js";
import { addressOf, fetched, remember, versionOfRuns } from "./state.js";

const A_PAGE = 50;
const STATUSES = [
  ["", "Any status"], ["waiting,paused,crashed", "Needs a person"], ["failed,refused,stopped,crashed", "Did not end well"],
  ["running,stopping", "Running"], ...["done", "failed", "refused", "stopped", "waiting", "paused", "crashed"].map((name) => [name, name]),
];

export function runsView(given) {
  const view = remember("runs", () => ({ pointedAt: 0 }));
  const [search, statuses, offset] = [given.get("search") ?? "", given.get("status") ?? "", Number(given.get("from")) || 0];
  const show = (changes) => {
    const wanted = Object.entries({ search, status: statuses, from: 0, ...changes }).filter(([, value]) => value);
    history["from" in changes ? "pushState" : "replaceState"](null, "", `#/runs${wanted.length ? "?" : ""}${new URLSearchParams(wanted)}`);
    if ("from" in changes) scrollTo(0, 0);
  };
  const query = new URLSearchParams([["limit", A_PAGE], ["offset", offset], ["search", search],
    ...statuses.split(",").filter(Boolean).map((name) => ["status", name])]);
  // New runs push the rows down, which they must not do under a pointer that is about to click.
  if (Date.now() - view.pointedAt > 1500) view.version = versionOfRuns();
  const { data, error } = fetched("runs", `runs?${query}`, view.version);
  return h("section", { class: "card", "aria-label": "Runs" },
    h("div", { class: "row filters" }, h("h2", {}, "Runs"),
      h("input", { type: "search", "aria-label": "Search the runs", placeholder: "Search: a title, an id, or words of a request or protocol", maxlength: 500,
        value: search, oninput: ({ target }) => show({ search: target.value }) }),
      select(STATUSES, statuses, (value) => show({ status: value }), { "aria-label": "Status" })),
    problem(error),
    data && [
      pager("runs", offset, A_PAGE, data.count, (from) => show({ from })),
      h("ol", { id: "runs", onpointermove: () => (view.pointedAt = Date.now()) }, data.runs.map((run) => h("li", { key: run.run_id },
        h("a", { href: addressOf(run.run_id) }, status(run), h("span", { class: "title" }, run.title),
          h("span", { class: "dim id" }, run.run_id), h("time", { class: "dim" }, run.started.slice(0, 16)))))),
      !data.count && dim(search || statuses ? "No run matches." : "There are no runs yet."),
    ]);
}
