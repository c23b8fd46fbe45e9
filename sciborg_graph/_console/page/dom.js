// Describes the page, and changes only what differs, so that focus, scrolling and clicks survive.
// Text always goes in as text. The one exception is `svg`, for charts that the server has escaped.

const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = new Set(["value", "checked"]);
let view = () => [];
let isDue = false;
let pressedAt = 0;

export function h(tag, props, ...children) {
  return { tag, props: props ?? {}, children };
}

// A child with no key is known by its place. Absent ones keep theirs, so that the rest do too.
function* keyed(children, path = "") {
  for (const [index, child] of children.entries()) {
    const place = `${path}/${index}`;
    if (Array.isArray(child)) yield* keyed(child, place);
    else if (child?.tag) yield [`${child.tag} ${child.props.key ?? place}`, child];
    else if (child || child === 0) yield [place, String(child)];
  }
}

function patchChildren(parent, children) {
  const wanted = new Map(keyed(children));
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    if (wanted.has(node.key)) kept.set(node.key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? Object.assign(create(child, parent), { key });
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    if (child.tag) patch(node, child);
    else if (node.data !== child) node.data = child;
  }
}

function create(child, parent) {
  if (!child.tag) return document.createTextNode(child);
  const isDrawn = child.tag === "svg" || parent.namespaceURI === SVG;
  return isDrawn ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

function patch(element, { props, children }) {
  const before = element.props;
  element.props = props;
  if (!props.svg) patchChildren(element, children);
  for (const name of new Set([...Object.keys(before ?? {}), ...Object.keys(props)])) {
    const value = props[name];
    if (["key", "created", "drawn"].includes(name)) continue;
    if (PROPERTIES.has(name) && element.localName !== "progress") {
      if (value !== undefined && element[name] !== value) element[name] = value;
    } else if (name.startsWith("on")) {
      element[name] = value && ((event) => void [value(event), redraw()]);
    } else if (value === before?.[name]) {
      continue;
    } else if (name === "svg") {
      element.replaceChildren(new DOMParser().parseFromString(value, "image/svg+xml").documentElement);
    } else if (value === false || value == null) {
      element.removeAttribute(name);
    } else {
      element.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : value);
    }
  }
  if (!before && props.created) queueMicrotask(() => props.created(element));
  if (props.drawn) queueMicrotask(() => props.drawn(element));
}

export function redraw() {
  if (isDue) return;
  isDue = true;
  setTimeout(function draw() {
    // Nothing moves from under a finger between its press and its click.
    if (performance.now() - pressedAt < 1000 && pressedAt) return setTimeout(draw, 30);
    isDue = false;
    const focused = document.activeElement;
    patchChildren(document.body, view());
    if (focused?.isConnected && document.activeElement === document.body) focused.focus({ preventScroll: true });
  });
}

export function mount(whole) {
  view = whole;
  addEventListener("pointerdown", () => (pressedAt = performance.now()), true);
  for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (pressedAt = 0), true);
  addEventListener("resize", redraw);
  redraw();
}
