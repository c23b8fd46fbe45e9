// One run: its question, steps, answer, tables, figures and receipts.

import { api, send } from "./api.js";
import { button, byId, el, facts, fill, notify, reporting, status } from "./dom.js";

const MARKS = { done: "✓", refused: "✗", failed: "✗", in_doubt: "?" };
const CONSEQUENCES = {
  irreversible: "Physical, and cannot be undone",
  reversible: "Physical, and reversible",
  compute: "Computation",
  information: "Information only",
};
const built = new Map();

const pathOf = (run) => `runs/${encodeURIComponent(run.run_id)}`;

// What holds typing or a download is built once, and not with each refresh.
function once(key, build) {
  if (!built.has(key)) built.set(key, build());
  return built.get(key);
}

export function showRun(run) {
  const card = byId("run");
  if (card.dataset.run !== run.run_id) built.clear();
  card.dataset.run = run.run_id;
  card.hidden = false;
  const waiting = run.status === "waiting" && run.waiting;
  const going = run.status === "running";
  const steps = stepList(run, going);
  fill(
    card,
    el("div", { class: "spread" }, el("h2", {}, run.title), status(run.status)),
    waiting && once(`question ${waiting.key}`, () => question(run, waiting)),
    once("activity", () => el("div", { id: "activity" })),
    !waiting && run.answer && answer(run),
    run.resumable && !waiting && !going && el("div", {}, button("Resume", "", reporting(() =>
      api(`${pathOf(run)}/resume`, {})))),
    steps,
    Object.entries(run.result).map(([name, rows]) => table(name, rows)),
    run.figures.map((file) => once(`${file.receipt}/${file.number}`, () => figure(run, file))),
    el("p", { class: "dim" }, `Run ${run.run_id}`),
  );
  const latest = steps.children[run.steps.length];
  steps.scrollTop = latest ? latest.offsetTop - steps.offsetTop - 200 : steps.scrollHeight;
}

export function showActivity(now) {
  if (!byId("activity")) return;
  byId("activity").hidden = !now;
  if (!now) return;
  fill(
    byId("activity"),
    el("p", { class: "dim" }, [now.doing, now.message].filter(Boolean).join(": ")),
    el("progress", typeof now.fraction === "number" ? { value: now.fraction } : {}),
  );
}

function question(run, asked) {
  const box = el("fieldset", { class: "question" });
  const reply = (given) => reporting(async () => {
    box.disabled = true;
    try {
      await api(`${pathOf(run)}/reply`, { question: asked.key, ...given() });
      notify("");
    } catch (error) {
      box.disabled = false;
      throw error;
    }
  });
  const text = el("input", { "aria-label": "Your answer" });
  const choices = {
    approval: [
      button("Approve", "primary", reply(() => ({ approve: true }))),
      button("Decline", "", reply(() => ({ approve: false }))),
    ],
    doubt: [
      button("It ran", "", reply(() => ({ settle: "done" }))),
      button("It did not run", "", reply(() => ({ settle: "not-done" }))),
      button("It ran in part", "", reply(() => ({ settle: "partly" }))),
    ],
    question: [
      text,
      button("Answer", "primary", reply(() => ({ answer: text.value }))),
      button("Cancel the run", "", reply(() => ({ approve: false }))),
    ],
  };
  const values = Object.entries(asked.shown ?? asked.args ?? {});
  fill(
    box,
    el("p", { class: "answer" }, asked.text),
    facts([
      ["Step", asked.command && `${asked.instrument}.${asked.command}`],
      ["Arguments", asked.command && (values.map((pair) => pair.join(" = ")).join(", ") || "None")],
      ["Consequence", CONSEQUENCES[asked.consequence]],
    ]),
    el("div", { class: "row" }, choices[asked.kind]),
  );
  return box;
}

function answer(run) {
  const letters = Array.from(run.answer); // the offsets count code points
  const parts = [];
  let at = 0;
  for (const claim of run.claims.filter((claim) => /^r\d+$/.test(claim.source))) {
    if (claim.start < at || (claim.kind !== "number" && run.written_by !== "model")) continue;
    parts.push(letters.slice(at, claim.start).join(""));
    parts.push(receiptLink(run, claim.source, letters.slice(claim.start, claim.end).join("")));
    at = claim.end;
  }
  parts.push(letters.slice(at).join(""));
  const linked = parts.map((part) => typeof part !== "string" ? part :
    part.split(/(?<=\[|\[r\d+, )(r\d+)(?=[\],])/).map((text, index) =>
      index % 2 ? receiptLink(run, text, text, "link") : text));
  const note = "What is underlined was checked against a receipt. The rest is the model's own wording.";
  return [
    el("p", { id: "answer", class: "answer" }, linked),
    run.written_by === "model" && el("p", { class: "dim" }, note),
  ];
}

const receiptLink = (run, receipt, text, style = "link claim") =>
  button(text, style, reporting(() => showReceipt(run, receipt)));

function stepList(run, going) {
  const ran = run.steps.map((step) => {
    // A step with no receipt is in doubt only once its run has gone.
    const outcome = going && step.outcome === "in_doubt" ? "running" : step.outcome;
    const more = outcome === "running" ? "" : step.reason ?? step.result_text;
    return el("li", {},
      el("span", { class: `status ${outcome}`, title: outcome }, MARKS[outcome] ?? "▸"),
      step.receipt ? receiptLink(run, step.receipt, step.receipt, "link") : el("span", {}),
      el("span", {}, step.call_text, step.added && " (added)",
        more && el("span", { class: "dim" }, ` → ${more}`)));
  });
  const toCome = run.to_come.map((step) => el("li", { class: "to-come" },
    el("span", {}, run.resumable ? "○" : "–"), el("span", {}),
    el("span", {}, step.call_text, step.added && " (added)", !run.resumable && " did not run")));
  const earlier = run.earlier_steps > 0 &&
    el("li", { class: "to-come" }, el("span", {}), el("span", {}), `${run.earlier_steps} earlier steps`);
  return el("ol", { class: "steps", "aria-label": "Steps" }, earlier, ran, toCome);
}

function table(name, rows) {
  if (!Array.isArray(rows) || !rows.length || rows.some((row) => row?.constructor !== Object)) {
    return null;
  }
  const columns = Object.keys(rows[0]).filter((key) => rows[0][key]?.constructor !== Object);
  const cell = (value) =>
    typeof value === "boolean" ? (value ? "yes" : "no") :
    typeof value === "number" && !Number.isInteger(value) ? value.toPrecision(6) : `${value ?? ""}`;
  return [
    el("h3", {}, name),
    el("div", { class: "scrolls" }, el("table", {},
      el("tr", {}, columns.map((key) => el("th", {}, key.replaceAll("_", " ")))),
      rows.slice(0, 1000).map((row) => el("tr", {}, columns.map((key) => el("td", {}, cell(row[key]))))))),
  ];
}

const fetchFile = async (run, { receipt, number }) =>
  (await send(`${pathOf(run)}/receipts/${receipt}/artifacts/${number}`)).blob();

const download = (run, file) => button(file.name, "link", reporting(async () => {
  // As bytes: a page opened from here would run as this one.
  const bytes = new Blob([await fetchFile(run, file)], { type: "application/octet-stream" });
  el("a", { href: URL.createObjectURL(bytes), download: file.name }).click();
}));

function figure(run, file) {
  const box = el("figure", {}, el("figcaption", {}, download(run, file)));
  fetchFile(run, file).then(async (blob) => {
    if (blob.type.startsWith("image/")) {
      box.append(el("img", { src: URL.createObjectURL(blob), alt: file.name }));
    } else if (blob.type.startsWith("text/html")) {
      box.append(el("iframe", { sandbox: "", title: file.name, srcdoc: await blob.text() }));
    } else if (blob.type === "application/pdf" && navigator.pdfViewerEnabled) {
      box.append(el("iframe", { title: file.name, src: URL.createObjectURL(blob) }));
    }
  }, (error) => box.append(el("p", { class: "dim" }, error.message)));
  return box;
}

async function showReceipt(run, name) {
  const receipt = await api(`${pathOf(run)}/receipts/${name}`);
  const values = (section) => Object.entries(receipt[section] ?? {}).map(([key, value]) =>
    el("pre", {}, `${key} = ${JSON.stringify(value)} ${receipt.units?.[`${section}.${key}`] ?? ""}`));
  const state = (snapshot) => snapshot && el("pre", {}, [
    snapshot.states.join(", "),
    Object.entries(snapshot.data).map(([key, value]) => `${key} ${JSON.stringify(value)}`).join(", "),
  ].join("\n"));
  const files = Object.entries(receipt.artifacts ?? {}).slice(0, 200).map(([path, hash], number) =>
    el("div", {}, download(run, { receipt: name, number, name: path.split("/").pop() }),
      el("span", { class: "dim" }, ` ${hash.slice(0, 23)}…`)));
  const dialog = byId("receipt");
  fill(
    dialog,
    el("div", { class: "spread" },
      el("h2", {}, `Receipt ${name}: ${receipt.instrument}.${receipt.command}`),
      button("Close", "", () => dialog.close())),
    facts([
      ["Outcome", status(receipt.outcome)],
      ["Reason", receipt.reason],
      ["Arguments", receipt.args && values("args")],
      ["Result", receipt.result && values("result")],
      ["Consequence", CONSEQUENCES[receipt.consequence]],
      ["Settled by", receipt.settled_by],
      ["Device", receipt.simulated && "Simulated"],
      ["Before", state(receipt.before)],
      ["After", state(receipt.after)],
      ["Read", receipt.inputs && Object.keys(receipt.inputs).slice(0, 50).map((path) => el("pre", {}, path))],
      ["Wrote", receipt.artifacts && files],
    ]),
  );
  dialog.show();
}
