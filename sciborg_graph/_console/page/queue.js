// The queue: its jobs in order, what each waits for, and approving, moving and removing them.

import { post, runPath, send } from "./api.js";
import { arming, decision, proofView } from "./decision.js";
import { h } from "./dom.js";
import { edit } from "./editor.js";
import { badge, button, dim, duration, listing, plural, problem, sentence } from "./parts.js";
import { activity, runOf } from "./run.js";
import { addressOf, announcing, fetched, live, remember } from "./state.js";

const pathOf = (job) => `queue/jobs/${encodeURIComponent(job.job)}`;

function details(job) {
  const { data: whole, error } = fetched(`job ${job.job}`, `page/jobs/${encodeURIComponent(job.job)}`, `${job.proof_key} ${job.needs_approval}`);
  if (!whole) return problem(error);
  const given = [...Object.entries(whole.inputs).map(([name, value]) => `${name} = ${JSON.stringify(value)}`), ...whole.sheets];
  // With another proof or place it is another button, so it has neither the focus nor a click under way.
  const shown = `approve ${job.job} ${job.place} ${whole.proof_key} ${job.needs_approval}`;
  const isArmed = Boolean(arming(shown).isArmed);
  const approve = announcing(async () => isArmed && post(`${pathOf(job)}/approve`, { proof_key: whole.proof_key }));
  return h("div", { class: "pair" },
    h("div", { class: job.needs_approval ? "question" : "stack" },
      whole.proof && proofView(whole.proof),
      job.needs_approval && h("div", { class: "choice" }, button("Approve", approve, { key: shown, class: "primary", "aria-disabled": !isArmed }),
        dim("It runs at its turn, unattended. It asks again only outside these counts and ranges."))),
    h("div", { class: "stack" }, listing(whole.protocol), given.length > 0 && dim(`With ${given.join("; ")}.`),
      h("div", {}, button("Edit a copy", () => edit({ ...whole, text: whole.protocol }, job.job, job.title)))));
}

// The second half of a double click, however slow, confirms nothing.
function confirmRemoval(job, view) {
  const isArmed = Boolean(arming(`remove ${job.job}`).isArmed);
  const remove = announcing(async ({ detail: clicks }) => isArmed && clicks < 2 && send(pathOf(job), { method: "DELETE" }));
  return [button("Remove it for good", remove, { key: "remove", class: "danger", "aria-disabled": !isArmed }), button("Keep it", () => (view.removing = null))];
}

function jobCard(job, queue, view) {
  const isQueued = job.status === "queued";
  const queued = queue.jobs.filter((each) => each.status === "queued");
  const move = (text, by) => button(text, announcing(() => post(`${pathOf(job)}/move`, { place: job.place + by })),
    { "aria-label": `Move ${job.title} ${text.toLowerCase()}` });
  const isOpen = isQueued && (view.open[job.job] ?? Boolean(job.needs_approval));
  const run = !isQueued && job.status !== "starting" && runOf(job.job).data;
  const ahead = job.after.map((id) => queue.jobs.find((each) => each.job === id)?.place ?? `the run ${id}`);
  const about = [job.instruments.join(", "), job.steps && `up to ${plural(job.steps, "step")}`, job.seconds && `about ${duration(job.seconds)}`,
    ahead.length && `after ${ahead.join(", ")}`, job.approved_by && `approved by ${job.approved_by}`];
  const isAtWork = ["running", "stopping"].includes(job.status) || (job.status === "starting" && !queue.hold);
  return h("li", { key: job.job, class: "card job", "aria-label": job.title },
    h("div", { class: "spread" },
      h("h2", {}, `${job.place}. `, run ? h("a", { href: addressOf(job.job) }, job.title) : job.title),
      job.problem ? badge("would not run", "failed") : job.needs_approval ? badge("needs approval", "waiting") : badge(job.status)),
    dim(about.filter(Boolean).join("; ")),
    problem(job.problem),
    job.needs_approval?.includes(":") && h("p", { class: "warning" }, sentence(job.needs_approval)),
    run && [decision(run), activity(run)],
    isOpen && details(job),
    h("div", { class: "row" },
      job.status === "paused" && button("Resume", announcing(() => post(`${runPath(job.job)}/resume`)), { class: "primary", "aria-label": `Resume ${job.title}` }),
      isQueued && button(isOpen ? "Hide the proof" : "Show the proof", () => (view.open[job.job] = !isOpen), { key: "proof", "aria-expanded": isOpen }),
      isQueued && job !== queued[0] && move("Up", -1),
      isQueued && job !== queued.at(-1) && move("Down", 1),
      !isAtWork && (view.removing === job.job
        ? confirmRemoval(job, view)
        : button("Remove", () => (view.removing = job.job), { key: "remove", "aria-label": `Remove ${job.title}` }))));
}

export function queueView({ id }) {
  const view = remember("queue", () => ({ open: id ? { [id]: true } : {} }));
  const queue = live.parts.queue;
  if (!queue) return dim("Loading…");
  const [left, over] = [queue.jobs.filter((job) => job.place), queue.jobs.filter((job) => !job.place)];
  return h("div", { class: "stack" },
    h("section", { class: queue.hold ? "card held" : "card", "aria-label": "Queue" },
      h("div", { class: "spread wraps" }, h("h2", {}, queue.hold ? "The queue is held" : `Queue: ${plural(left.length, "job")}`),
        h("div", { class: "row" }, h("a", { href: "#/protocol" }, "Add a protocol"),
          queue.hold && button("Go on", announcing(() => post("queue/release")), { class: "primary" }),
          !queue.hold && button("Hold", announcing(() => post("queue/hold"))))),
      queue.hold ? [h("p", { class: "text" }, queue.hold), dim("No job begins. “Go on” carries on those that were cut short, and leaves behind those that have ended. A paused job stays paused.")]
        : dim("A job begins as soon as those before it are done with its instruments. A failure or a stop holds the queue.")),
    h("ol", { class: "stack", "aria-label": "Jobs" }, left.map((job) => jobCard(job, queue, view))),
    over.length > 0 && h("section", { class: "card", "aria-label": "Finished" }, h("h2", {}, "Finished"),
      h("ol", { id: "runs" }, over.toReversed().map((job) => h("li", { key: job.job },
        h("a", { href: addressOf(job.job) }, badge(job.status), h("span", { class: "title" }, job.title), h("span", { class: "dim id" }, job.job)))))));
}
