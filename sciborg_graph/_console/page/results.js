// What a run has found: its table with the plots of it, its other tables, and its figures.

import { download, runPath, send } from "./api.js";
import { h } from "./dom.js";
import { button, count, dim, followButton, following, pager, problem, scrolling, table, turning, words } from "./parts.js";
import { plot } from "./plot.js";
import { receiptLink } from "./receipt.js";
import { isGoingOn } from "./run.js";
import { announcing, fetched } from "./state.js";

const ROWS_A_PAGE = 50;
const cells = (row) => row.map((cell) => h("td", {}, cell));

export function results(run, view) {
  const own = run.table;
  const row = (values, index) => h("tr", { key: own.offset + index }, cells(values),
    h("td", {}, own.receipts[index].map((name) => [receiptLink(run.run_id, name), " "]),
      !own.receipts[index].length && h("span", { class: "dim" }, "from no step's result")));
  return [
    own && h("section", { class: "card", "aria-label": "Results" }, h("h2", {}, "Results"),
      !isGoingOn(run) && run.status !== "done" && h("p", { class: "warning" }, `The run is ${run.status}, so rows may be missing.`),
      own.plots.map(plot),
      scrolling("The table", following(view, isGoingOn(run), own.offset), table([...own.headings, "receipts"], own.rows.map(row))),
      h("div", { class: "spread wraps" }, pager("rows", own.offset, ROWS_A_PAGE, own.count, turning(view)), followButton(view, isGoingOn(run)))),
    run.tables.map((other) => h("section", { key: other.name, class: "card" }, h("h2", {}, words(other.name)),
      scrolling(other.name, {}, table(other.headings.map(words), other.rows.map((values) => h("tr", {}, cells(values))))),
      other.count > other.rows.length && dim(`The first ${count(other.rows.length)} of ${count(other.count)}. The record has them all.`))),
  ];
}

export const artifactPath = (run, { receipt, number }) => `${runPath(run)}/receipts/${receipt}/artifacts/${number}`;
export const fileLink = (run, file) => button(file.name, announcing(() => download(artifactPath(run, file), file.name)), { class: "link", key: `${file.receipt}/${file.number}` });

async function loadFigure(path) {
  const blob = await (await send(path)).blob();
  return blob.type.startsWith("text/html") ? { page: await blob.text() } : { type: blob.type, url: URL.createObjectURL(blob) };
}

export const figures = (run) => run.figures.map((file) => {
  const path = artifactPath(run.run_id, file);
  const { data, error } = fetched(path, path, "", loadFigure);
  return h("figure", { key: path, class: "card" }, h("figcaption", {}, fileLink(run.run_id, file)),
    problem(error),
    data?.page && h("iframe", { sandbox: "", title: file.name, srcdoc: data.page }),
    data?.type?.startsWith("image/") && h("img", { src: data.url, alt: file.name }),
    data?.type === "application/pdf" && navigator.pdfViewerEnabled && h("iframe", { title: file.name, src: data.url }));
});
