// All the steps of one run, a page at a time.

import { runPath } from "./api.js";
import { h } from "./dom.js";
import { clock, dim, followButton, following, pager, problem, scrolling, select, turning, words } from "./parts.js";
import { receiptLink } from "./receipt.js";
import { isGoingOn } from "./run.js";
import { fetched, remember } from "./state.js";

const A_PAGE = 100;
const MARKS = { done: "✓", refused: "✗", failed: "✗", in_doubt: "?", running: "▸" };
const OUTCOMES = [["", "Any outcome"], ...["done", "failed", "refused", "in_doubt"].map((name) => [name, words(name)])];

export function stepsView(run) {
  const view = remember(`steps ${run.run_id}`, () => ({ search: "", outcome: "", offset: isGoingOn(run) || run.resumable ? null : 0 }));
  const from = view.offset ?? view.pointedAt;
  const query = new URLSearchParams({ limit: A_PAGE, search: view.search, ...(from == null ? { last: true } : { offset: from }) });
  if (view.outcome) query.set("outcome", view.outcome);
  const { data: page, error } = fetched(`steps ${run.run_id}`, `${runPath(run.run_id)}/steps?${query}`, `${run.entries} ${run.status}`);
  const filter = (name) => (value) => Object.assign(turning(view)(0), { [name]: value });
  const isFiltered = view.search || view.outcome;
  const toCome = page && !isFiltered && page.offset + A_PAGE >= page.count ? run.to_come : [];
  const ran = (step, index) => h("li", { key: page.offset + index },
    h("span", { class: `mark ${step.outcome}`, role: "img", "aria-label": words(step.outcome) }, MARKS[step.outcome]),
    h("span", {}, step.receipt && receiptLink(run.run_id, step.receipt)),
    h("span", {}, step.call_text, step.added && " (added)",
      step.outcome !== "done" && h("b", { class: `mark ${step.outcome}` }, ` ${words(step.outcome)}`),
      step.said && h("span", { class: "dim" }, ` → ${step.said}`)),
    h("time", { class: "dim" }, step.started && clock(step.started)));
  return h("section", { class: "card", "aria-label": "Steps" },
    h("div", { class: "row filters" }, h("h2", {}, "Steps"),
      h("input", { type: "search", "aria-label": "Search the steps", placeholder: "Search: a command, a value or a receipt", maxlength: 500,
        value: view.search, oninput: ({ target }) => filter("search")(target.value) }),
      select(OUTCOMES, view.outcome, filter("outcome"), { "aria-label": "Outcome" })),
    problem(error),
    page && [
      scrolling("The steps", following(view, isGoingOn(run), page.offset),
        h("ol", { class: "steps" }, page.steps.map(ran),
          toCome.slice(0, isGoingOn(run) ? 5 : 50).map((step) => h("li", { class: "dim" }, h("span", {}, run.resumable ? "○" : "–"), h("span", {}),
            h("span", {}, step.call_text, step.added && " (added)", run.resumable ? " is to come" : " did not run")))),
        !page.count && !toCome.length && dim(isFiltered ? "No step matches." : "No step has run.")),
      h("div", { class: "spread wraps" }, pager("steps", page.offset, A_PAGE, page.count, turning(view)), followButton(view, isGoingOn(run))),
    ]);
}
