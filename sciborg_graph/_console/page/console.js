// The page: signing in, and which view its address stands for.

import { setToken, shareToken } from "./api.js";
import { h, mount, redraw } from "./dom.js";
import { editorView } from "./editor.js";
import { needingAPerson, top } from "./header.js";
import { labView } from "./lab.js";
import { bound, dim, field } from "./parts.js";
import { queueView } from "./queue.js";
import { closeReceipt, receiptView } from "./receipt.js";
import { runView } from "./run.js";
import { runsView } from "./runs.js";
import { forgetTheRest, keepLooking, live, lookNow, remember, route } from "./state.js";

const VIEWS = {
  protocol: editorView,
  queue: queueView,
  runs: ({ id, query }) => (id ? runView(id) : runsView(query)),
};

function signIn() {
  const form = remember("sign in");
  const onsubmit = (event) => {
    event.preventDefault();
    lookNow(setToken(form.token));
  };
  return h("form", { id: "sign-in", class: "card", onsubmit },
    field("Token, from the address that “sciborg serve” printed",
      h("input", { type: "password", autocomplete: "off", required: true, ...bound(form, "token") })),
    dim(live.signIn),
    h("button", { class: "primary" }, "Connect"));
}

function page() {
  const here = route();
  const waiting = needingAPerson().length;
  document.title = `${waiting ? `(${waiting}) ` : ""}sciborg console`;
  const view = live.signIn ? signIn() : live.heardAt && (Object.hasOwn(VIEWS, here.view) ? VIEWS[here.view] : labView)(here);
  const whole = [
    top(here.view),
    h("main", { key: `${here.view}/${here.id}`, class: live.isLost && "lost" }, view),
    receiptView(),
  ];
  forgetTheRest();
  return whole;
}

let shown = "";
function followTheAddress() {
  if (location.hash.startsWith("#token=")) {
    setToken(location.hash);
    history.replaceState(null, "", "/");
    lookNow();
  }
  const { view, id } = route();
  if (shown !== (shown = `${view}/${id}`)) {
    closeReceipt();
    scrollTo(0, 0);
  }
  redraw();
}

addEventListener("hashchange", followTheAddress);
addEventListener("keydown", (event) => event.key === "Escape" && redraw(closeReceipt()));
followTheAddress();
shareToken(lookNow);
mount(page);
keepLooking();
