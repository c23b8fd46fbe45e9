// The first view: the conversation, whatever is going on, and the instruments.

import { post } from "./api.js";
import { h } from "./dom.js";
import { instrumentsView } from "./instruments.js";
import { bound, button, field, problem } from "./parts.js";
import { runCard } from "./run.js";
import { acting, fetched, live, remember, versionOfRuns } from "./state.js";

const draft = { request: "" };

function requestForm(hasBegun) {
  const start = (dry_run) => acting(draft, async () => {
    await post("runs", { request: draft.request, dry_run });
    if (!dry_run) draft.request = "";
  });
  const onkeydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  };
  return h("form", { class: "card", onsubmit: start(false) },
    field("Request", h("textarea", { rows: 2, required: true, onkeydown, ...bound(draft, "request"),
      placeholder: "Say what to do, or follow on from the last request" })),
    problem(draft.error),
    h("div", { class: "row" }, h("button", { class: "primary" }, "Run"), button("Dry run", start(true)),
      hasBegun && button("New conversation", acting(draft, () => post("page/conversation")), { class: "link" })));
}

export function labView() {
  const thread = remember("thread", () => ({ length: 5 }));
  const ours = fetched("conversation", `page/conversation?limit=${thread.length + 1}`, `${live.parts.conversation} ${versionOfRuns()}`).data?.runs.toReversed() ?? [];
  const said = ours.slice(0, thread.length).map((run) => run.run_id);
  const { going = [], attention = [] } = live.parts;
  const waiting = attention.filter((run) => run.status === "waiting").slice(0, 5);
  const others = [...going, ...waiting].map((run) => run.run_id).filter((id) => !said.includes(id));
  return h("div", { id: "lab" },
    h("section", { class: "stack", "aria-label": "Conversation" },
      requestForm(ours.length > 0),
      [...others, ...said].map(runCard),
      ours.length > thread.length && thread.length < 100 && button("Earlier in the conversation", () => (thread.length += 10))),
    instrumentsView());
}
