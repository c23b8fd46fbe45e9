// Small pieces that several views share.

import { h } from "./dom.js";

export const CONSEQUENCES = {
  irreversible: "Physical, and cannot be undone",
  reversible: "Physical, and reversible",
  compute: "Computation",
  information: "Information only",
};

export const words = (name) => name.replaceAll("_", " ");
export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
export const clock = (when) => new Date(when).toLocaleTimeString("en-GB");
export const dateAndTime = (when) => `${new Date(when).toLocaleDateString("sv")} ${clock(when)}`;

export function duration(seconds) {
  if (seconds < 90) return `${Math.max(1, Math.round(seconds))} s`;
  const minutes = Math.round(seconds / 60);
  return [minutes >= 60 && `${Math.floor(minutes / 60)} h`, minutes % 60 && `${minutes % 60} min`].filter(Boolean).join(" ");
}

export const button = (text, onclick, props = {}) => h("button", { type: "button", key: text, onclick, ...props }, text);
export const dim = (...text) => h("p", { class: "dim" }, text);
export const problem = (text) => text && h("p", { class: "problem", role: "alert" }, text);
export const badge = (text, kind = text) => h("span", { class: `badge ${kind}` }, words(text));
export const status = (run) => (run.dry_run && run.status === "done" ? badge("dry run", "dry") : badge(run.status));

export const facts = (pairs, kind = "") => h("dl", { class: kind }, pairs
  .filter(([, value]) => value && value.length !== 0)
  .map(([name, value]) => h("div", { key: name }, h("dt", {}, name), h("dd", {}, value))));

export const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);
export const bound = (state, name) => ({ value: state[name] ?? "", oninput: ({ target }) => (state[name] = target.value) });

export const checkbox = (label, state, name) => h("label", { class: "plain" },
  h("input", { type: "checkbox", checked: Boolean(state[name]), onchange: ({ target }) => (state[name] = target.checked) }), " ", label);

export const select = (options, value, choose, props = {}) =>
  h("select", { value, onchange: ({ target }) => choose(target.value), ...props },
    options.map(([key, text]) => h("option", { key, value: key }, text)));

export const scrolling = (label, props, ...children) =>
  h("div", { tabindex: 0, role: "region", "aria-label": label, ...props, class: `scrolls ${props.class ?? ""}` }, children);

export const table = (headings, rows) => h("table", {},
  h("thead", {}, h("tr", {}, headings.map((heading) => h("th", { scope: "col" }, heading)))),
  h("tbody", {}, rows));

export function pager(what, offset, size, total, show) {
  const pages = Math.ceil(total / size);
  const page = Math.floor(offset / size) + 1;
  const to = (text, wanted) => button(text, () => show((wanted - 1) * size), {
    "aria-label": `${text} page of ${what}`, class: wanted < 1 || wanted > pages || wanted === page ? "unusable" : "" });
  const typed = ({ target }) => show((Math.min(pages, Math.max(1, Math.round(target.valueAsNumber) || 1)) - 1) * size);
  return h("div", { class: "row pager" },
    h("span", { class: "dim" }, total > size ? `${count(Math.min(total, offset + 1))} to ${count(Math.min(total, offset + size))} of ${count(total)}` : `${count(total)} in all`),
    (pages > 1 || page > 1) && [
      to("First", 1), to("Previous", page - 1),
      h("input", { type: "number", min: 1, max: pages, "aria-label": `Page of ${what}`, onchange: typed,
        drawn: (input) => input !== document.activeElement && (input.value = page) }),
      to("Next", page + 1), to("Last", pages),
    ]);
}

// A list that grows keeps to its end, but never while someone is pointing at it or reading further up.
export function following(state, isGrowing, offset) {
  const pin = () => isGrowing && (state.offset ??= offset);
  return {
    class: isGrowing ? "growing" : "",
    onpointermove: ({ pointerType }) => pointerType === "mouse" && (state.pointedAt ??= offset),
    onpointerleave: () => (state.pointedAt = null),
    onwheel: pin, onpointerdown: pin, onkeydown: pin,
    drawn: (box) => {
      if (state.offset == null && state.pointedAt == null && (isGrowing || state.wasGrowing)) box.scrollTop = box.scrollHeight;
      else if (state.wasTurned && state.offset === offset) box.scrollTop = 0;
      if (state.offset === offset) state.wasTurned = false;
      state.wasGrowing = isGrowing;
    },
  };
}

export const turning = (state) => (offset) => Object.assign(state, { offset, wasTurned: true });

export const followButton = (state, isGrowing) => isGrowing &&
  button("Follow the latest", () => (state.offset = null), { class: state.offset == null ? "unusable" : "" });

export function listing(text, marked, kind = "current") {
  const lines = text.trimEnd().split("\n");
  const first = lines.length > 2000 ? Math.max(0, (marked ?? 0) - 1000) : 0;
  const keepInView = (box) => {
    const line = box.querySelector("[aria-current]");
    if (line && box.marked !== marked && !box.matches(":hover")) box.scrollTop = line.offsetTop - box.clientHeight / 2;
    box.marked = marked;
  };
  return scrolling("Protocol", { class: "listing", drawn: keepInView },
    h("ol", { start: first + 1 }, lines.slice(first, first + 2000).map((line, index) => {
      const isMarked = first + index + 1 === marked;
      return h("li", { class: isMarked && kind, "aria-current": isMarked && "step" }, line || " ");
    })),
    lines.length > first + 2000 && dim(`And ${plural(lines.length - first - 2000, "more line")}.`));
}
