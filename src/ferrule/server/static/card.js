// One tool call: its arguments, repairs, progress and result.

const STATES = {
  running: ["spin", "Running"],
  waiting: ["alert", "Needs approval"],
  asking: ["alert", "Has a question"],
  stopped: ["dash", "Not finished"],
  ok: ["check", "Done"],
  failed: ["cross", "Failed"],
};

const duration = (seconds) => (seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`);
const written = (value, indent) => unhidden(typeof value === "string" ? value : JSON.stringify(value, null, indent));
const section = (title, ...content) => el("div.part", {}, el("div.caption", {}, title), content);

class Card {
  #mark = el("span.mark", { role: "img" });
  #time = el("span.time");
  #progress = el("div.progress", { hidden: true });
  /** Where a team member's events go. */
  inner = el("div.lane.member");

  constructor({ name, arguments: given, repairs = [], dialect }) {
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

  show(state) {
    const [picture, label] = STATES[state];
    this.node.dataset.state = state;
    this.#mark.ariaLabel = label;
    this.#mark.replaceChildren(icon(picture));
    this.#time.textContent = label;
    this.#progress.hidden = true;
  }

  progress({ text, fraction }) {
    this.#progress.hidden = false;
    fill(this.#progress, [fraction != null && el("progress", { value: fraction, "aria-label": "Progress" }), text]);
  }

  finish({ ok, text, files, seconds }) {
    this.show(ok ? "ok" : "failed");
    this.#time.textContent = duration(seconds);
    this.details.append(section(ok ? "Result" : "Error", el("pre.result", {}, text)));
    if (!ok) this.details.open = true;
    if (files?.length) this.node.append(fileList(files));
  }
}
