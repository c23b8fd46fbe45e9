// What is always in view: the stop button, what became of it, and whatever needs a person.

import { sendStop } from "./api.js";
import { h, redraw } from "./dom.js";
import { button, clock } from "./parts.js";
import { addressOf, instruments, live, lookNow } from "./state.js";

const VIEWS = [["", "Lab"], ["protocol", "Protocol"], ["queue", "Queue"], ["runs", "Runs"]];
const RUNS = { waiting: "Waits for you", paused: "Paused", crashed: "Crashed" };
const ADVICE = "Run “sciborg stop”, or use the hardware's own stop.";
// `sent` is a stop of this tab's whose end the server has not yet told of.
const stop = { sent: null, failure: null, dismissed: null };
let showsAll = false;

async function stopAll() {
  const sent = (stop.sent = { at: Date.now(), answeredAt: Infinity, epoch: live.epoch });
  try {
    const { record } = await sendStop();
    Object.assign(sent, { record, answeredAt: Date.now() });
    stop.failure = null;
  } catch (error) {
    stop.failure = `NOT STOPPED (${clock(sent.at)}). ${error.message} ${ADVICE}`;
    if (stop.sent === sent) stop.sent = null;
  }
  lookNow();
  redraw();
}

const banner = (id, kind, text, dismiss) => h("div", { id, key: id, class: `banner ${kind}`, role: kind === "bad" ? "alert" : "status" },
  h("p", {}, text), dismiss && button("Dismiss", dismiss, { class: "link" }));

function stopBanner() {
  const { sent } = stop;
  if (sent && live.heardAt > sent.answeredAt) {
    const wasCutShort = sent.epoch && sent.epoch !== live.epoch && !sent.record;
    if (wasCutShort) stop.failure = `The server restarted, so the stop at ${clock(sent.at)} is NOT CONFIRMED. ${ADVICE}`;
    if (wasCutShort || !live.parts.stopping) stop.sent = null;
  }
  const reply = stop.sent?.record;
  if (!reply && (stop.sent || live.parts.stopping)) {
    return Date.now() - stop.sent?.at < 2000 || (!stop.sent && !live.isLost) ? banner("stopped", "", "Stopping. It is not confirmed yet.")
      : banner("stopped", "bad", "The stop is NOT CONFIRMED yet: a device, or the server, has not answered. Check the hardware.");
  }
  const last = reply ? { text: reply.answer, failed: reply.status !== "done", at: sent.at / 1000 } : live.parts.stop;
  // Without the server, nobody knows whether the lab is still stopped.
  if (!last || (!last.failed && (stop.failure || (live.isLost && !reply))) || (last.id && last.id === stop.dismissed)) return null;
  const text = last.failed ? `The stop at ${clock(last.at * 1000)} FAILED in part.\n${last.text}` : `${clock(last.at * 1000)}: ${last.text}`;
  return banner("stopped", last.failed ? "bad" : "", text, () => Object.assign(stop, { dismissed: last.id, sent: null }));
}

export function needingAPerson() {
  const { attention = [], queue } = live.parts;
  const need = (kind, label, text, href) => ({ kind, label, text, href });
  const jobs = queue?.jobs.filter((job) => job.needs_approval || job.problem) ?? [];
  const links = { stale: "Stale", silent: "No answer" };
  return [
    ...attention.map((run) => need(run.status, RUNS[run.status], run.title, addressOf(run.run_id))),
    ...(queue?.hold ? [need("waiting", "Queue held", queue.hold, "#/queue")] : []),
    ...instruments().filter((each) => each.fault || links[each.link])
      .map((each) => need("failed", links[each.link] ?? "Fault", each.name, "#/")),
    ...jobs.map((job) => need("waiting", job.problem ? "Job would not run" : "Job needs approval", job.title, "#/queue")),
  ];
}

function attention() {
  const all = needingAPerson();
  const room = innerWidth < 700 ? 2 : Math.floor(innerWidth / 340);
  const shown = showsAll ? all : all.slice(0, room);
  return all.length > 0 && h("ul", { id: "attention", "aria-label": "Needs a person", class: showsAll && "all" },
    shown.map(({ kind, label, text, href }) => h("li", { key: href + label + text },
      h("a", { href, class: kind }, h("b", {}, label), " ", text))),
    all.length > room && h("li", { class: "more" },
      button(showsAll ? "Fewer" : `${all.length - room} more`, () => (showsAll = !showsAll), { class: "link", key: "more" })));
}

export function top(view) {
  const tellItsHeight = (element) => document.documentElement.style.setProperty("--top", `${element.offsetHeight}px`);
  const lost = `The server does not answer, so this page is out of date${live.heardAt ? `. It was last heard at ${clock(live.heardAt)}` : ""}.`;
  return h("div", { id: "top", drawn: tellItsHeight },
    h("header", {},
      h("button", { id: "stop", type: "button", onclick: stopAll }, "Stop all"),
      h("h1", {}, "sciborg"),
      h("nav", { "aria-label": "Views" }, VIEWS.map(([name, label]) =>
        h("a", { href: `#/${name}`, "aria-current": name === view && "page" }, label)))),
    h("div", { id: "banners" },
      stop.failure && banner("not-stopped", "bad", stop.failure, () => (stop.failure = null)),
      stopBanner(),
      live.isLost && banner("lost", "bad", lost),
      live.parts.problem && banner("problem", "bad", live.parts.problem),
      live.error && banner("error", "bad", live.error, () => (live.error = null))),
    !live.signIn && attention());
}
