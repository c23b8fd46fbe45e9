// One receipt, in a dialog. It is never modal, so that the stop button stays within reach.

import { runPath } from "./api.js";
import { h } from "./dom.js";
import { badge, button, CONSEQUENCES, dateAndTime, duration, facts, problem } from "./parts.js";
import { fileLink } from "./results.js";
import { fetched } from "./state.js";

let open = null;

export const receiptLink = (run, name, text = name, kind = "link") =>
  h("button", { type: "button", class: kind, onclick: ({ currentTarget }) => (open = { run, name, opener: currentTarget }) }, text);

export function closeReceipt() {
  open?.opener.focus({ preventScroll: true });
  open = null;
}

function contents(run, receipt) {
  const values = (section) => Object.entries(receipt[section] ?? {}).map(([key, value]) =>
    h("pre", {}, `${key} = ${JSON.stringify(value).slice(0, 2000)} ${receipt.symbols[`${section}.${key}`] ?? ""}`));
  const state = (snapshot) => snapshot && h("pre", {}, [
    snapshot.states.join(", "),
    Object.entries(snapshot.data).map(([key, value]) => `${key} ${JSON.stringify(value)}`).join(", "),
  ].join("\n"));
  const files = Object.entries(receipt.artifacts ?? {}).slice(0, 200).map(([path, hash], number) =>
    h("div", {}, fileLink(run, { receipt: receipt.receipt, number, name: path.split("/").pop() }), h("span", { class: "dim" }, ` ${hash.slice(0, 23)}…`)));
  const seconds = (new Date(receipt.ended) - new Date(receipt.started)) / 1000;
  const took = receipt.started && receipt.ended ? `, after ${seconds < 10 ? `${seconds.toFixed(2)} s` : duration(seconds)}` : "";
  return facts([
    ["Outcome", badge(receipt.outcome)],
    ["Reason", receipt.reason],
    ["Arguments", values("args")],
    ["Result", values("result")],
    ["Started", receipt.started ? dateAndTime(receipt.started) : receipt.outcome === "refused" && "It was never sent"],
    ["Ended", receipt.ended && dateAndTime(receipt.ended) + took],
    ["Approved by", receipt.approved_by ?? (receipt.outcome !== "refused" && "It needed no approval")],
    ["Consequence", CONSEQUENCES[receipt.consequence]],
    ["Settled by", receipt.settled_by],
    ["Device", receipt.simulated && "Simulated"],
    ["Before", state(receipt.before)],
    ["After", state(receipt.after)],
    ["Read", Object.keys(receipt.inputs ?? {}).slice(0, 50).map((path) => h("pre", {}, path))],
    ["Wrote", files],
  ]);
}

export function receiptView() {
  if (!open) return null;
  const path = `${runPath(open.run)}/receipts/${open.name}`;
  const { data, error } = fetched(path, path);
  return h("dialog", { key: path, open: true, "aria-label": "Receipt", created: (dialog) => dialog.querySelector("button").focus({ preventScroll: true }) },
    h("div", { class: "spread" },
      h("h2", {}, `Receipt ${open.name}`, data && `: ${data.instrument}.${data.command}`),
      button("Close", closeReceipt)),
    problem(error),
    data && contents(open.run, data));
}
