// Builds elements. Text always goes in as text, never as markup.

export const byId = (id) => document.getElementById(id);

export function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  fill(element, children);
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
}

export const button = (text, style, click) =>
  el("button", { type: "button", class: style, click }, text);

export const status = (text) => el("span", { class: `status ${text}` }, text.replace("_", " "));

export const facts = (pairs) =>
  el("dl", {}, pairs.filter(([, value]) => value).map(([name, value]) => [
    el("dt", {}, name),
    el("dd", {}, value),
  ]));

export function notify(text, bad = false) {
  byId("notice").textContent = text;
  byId("notice").className = bad ? "bad" : "";
}

// Wraps a handler so that its failure is shown.
export const reporting = (work) => async (event) => {
  event?.preventDefault();
  try {
    await work(event);
  } catch (error) {
    notify(error.message, true);
  }
};
