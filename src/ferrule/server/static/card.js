// One tool call: its arguments, repairs, progress and result.

const STATES = {
  running: ["spin", "Running"],
  waiting: ["alert", "Needs approval"],
  asking: ["alert", "Has a question"],
  held: ["dash", "Waiting"],
  unfinished: ["dash", "Not finished"],
  denied: ["ban", "Denied"],
  stopped: ["dash", "Stopped"],
  interrupted: ["dash", "Interrupted"],
  ok: ["check", "Done"],
  failed: ["cross", "Failed"],
};
/** What follows the tool's name in a result that ferrule wrote in its place. Any other bad result is a failure. */
const ENDINGS = {
  denied: /^ did not run: (the user said no\.|.*\. Do not call it again\.)/,
  stopped: /^ (was cancelled\. It may .*, so check before you call it again\.|(did not run:|was started, but) the run was cancelled\.)/,
  interrupted: /^ (was interrupted\.|did not run: the run was interrupted)/,
};

const written = (value, indent) => unhidden(typeof value === "string" ? value : JSON.stringify(value, null, indent));
const section = (title, ...content) => el("div.part", {}, el("div.caption", {}, title), content);

class Card {
  #mark = el("span.mark", { role: "img" });
  #time = el("span.time");
  #progress = el("div.progress", { hidden: true });
  /** Where the steps of a team member go, or the calls that the tool makes. */
  inner = el("div.lane.member");

  constructor({ name, arguments: given, repairs = [], dialect }) {
    this.worker = name === "call_agent" ? String(given?.agent_name ?? name) : name;
    const entries = Object.entries(given ?? {});
    const gist = entries.map(([, value]) => written(value).slice(0, 120)).join(" · ");
    const rows = entries.flatMap(([key, value]) => [el("dt", {}, unhidden(key)), el("dd", {}, written(value, 2))]);
    this.details = el("details", {},
      el("summary", {},
        this.#mark, el("span.name", {}, name), el("span.gist", {}, gist),
        repairs.length > 0 && el("span.badge", {}, counted(repairs.length, "repair")), this.#time),
      rows.length > 0 && section("Arguments", el("dl", {}, rows)),
      repairs.length > 0 && section("Repairs", el("ul", {}, repairs.map((repair) => el("li", {}, repair)))),
      dialect && section("Dialect", dialect));
    this.node = el("article.card", { "aria-label": `Call of ${name}` }, this.details, this.#progress, this.inner);
    this.show("running");
  }

  get state() {
    return this.node.dataset.state;
  }

  show(state, since = Date.now()) {
    const [picture, label] = STATES[state];
    [this.node.dataset.state, this.since] = [state, since];
    this.#mark.ariaLabel = label;
    this.#mark.replaceChildren(icon(picture));
    fill(this.#time, [label, state === "running" && clock(since)]);
    this.#progress.hidden = true;
  }

  progress({ text, fraction }) {
    this.#progress.hidden = false;
    fill(this.#progress, [fraction != null && el("progress", { value: fraction, "aria-label": "Progress" }), text]);
  }

  finish({ name = "", ok, text, files, seconds }) {
    // A call that took time has run, whatever its tool says.
    const endings = seconds ? ["stopped"] : Object.keys(ENDINGS);
    const ending = endings.find((one) => text.startsWith(name) && ENDINGS[one].test(text.slice(name.length)));
    this.show(ok ? "ok" : ending ?? "failed");
    if (ok) this.#time.textContent = duration(seconds);
    else if (seconds) this.#time.append(` · ${duration(seconds)}`);
    this.details.append(section(this.state === "failed" ? "Error" : "Result", el("pre.result", {}, text)));
    if (!ok) this.details.open = true;
    if (files?.length) this.node.append(fileList(files));
  }
}
