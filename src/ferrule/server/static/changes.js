// The files that one turn changed, with their diffs and the way back.

const FIRST_ROWS = 10, MORE_ROWS = 200;

/** A list that draws its first rows, and further ones when asked. */
function longList(items, rowOf) {
  const list = el("ul");
  const draw = (count) => {
    list.append(...items.slice(list.children.length, list.children.length + count).map((one) => el("li", {}, rowOf(one))));
    const rest = items.length - list.children.length;
    more.hidden = !rest;
    more.textContent = rest > MORE_ROWS ? `Show ${MORE_ROWS} more of ${rest.toLocaleString("en")}` : `Show ${rest} more`;
  };
  const onclick = () => {
    const first = list.children.length;
    draw(MORE_ROWS);
    const row = list.children[first];
    row.tabIndex = -1;
    (row.querySelector("summary") ?? row).focus();
  };
  const more = el("button.quiet.more", { onclick });
  draw(FIRST_ROWS);
  return [list, more];
}

class Changes {
  #chat;
  #turn;
  #title = el("span", { role: "status" });
  #button = el("button", { onclick: this.#restoring(() => [this.#turn.undone ? "redo" : "undo", false]) });
  #left = el("div.left");
  #search = el("input", { type: "search", "aria-label": "Find a file", placeholder: "Find a file", oninput: () => this.#showFiles() });
  #files = el("div.rows");
  node = el("section.changes", { "aria-label": "Changed files" },
    el("header", {}, this.#title, this.#button), this.#left, this.#search, this.#files);

  constructor(chat) {
    this.#chat = chat;
  }

  get prompt() {
    return this.#turn.prompt;
  }

  /** If nothing is new, the diffs that are open stay open. */
  show(turn) {
    if (JSON.stringify(turn) === JSON.stringify(this.#turn)) return;
    const { undone, files, left } = (this.#turn = turn), count = counted(files.length, "file");
    this.node.classList.toggle("undone", undone);
    this.#title.textContent = left.length ? `${undone ? "Undone" : "Redone"}, except for ${counted(left.length, "file")}`
      : `${undone ? "Undid the changes to" : "Changed"} ${count}`;
    fill(this.#button, [icon(undone ? "redo" : "undo"), undone ? "Redo" : "Undo"]);
    this.#search.hidden = files.length <= FIRST_ROWS;
    this.#showLeft();
    this.#showFiles();
  }

  /** The server refuses an undo while the session has a run. */
  lock(isLocked) {
    for (const button of this.node.querySelectorAll("header button, .answers button")) button.disabled = isLocked;
  }

  #showLeft() {
    const { undone, left } = this.#turn, force = left.some((one) => one.yields_to_force);
    const rowOf = ({ name, reason }) => el("p", {}, el("code", {}, unhidden(name)), ` is left as it is: ${reason}.`);
    const onclick = this.#restoring(() => [undone ? "undo" : "redo", force]);
    fill(this.#left, !left.length ? [] : [
      ...longList(left, rowOf),
      el("div.answers", {},
        el("button", { onclick }, force ? "Restore anyway" : "Try again"),
        force && el("span.hint", {}, `This replaces the newer version. ${undone ? "Redo" : "Undo"} brings that back.`)),
    ]);
  }

  #showFiles() {
    const words = this.#search.value.trim().toLowerCase(), left = new Set(this.#turn.left.map((one) => one.name));
    const found = this.#turn.files.filter((file) => `${file.moved_from ?? ""}\n${file.name}`.toLowerCase().includes(words));
    const rowOf = (file) => this.#fileRow(file, left.has(file.name) || left.has(file.moved_from));
    fill(this.#files, found.length ? longList(found, rowOf) : [el("p.hint", {}, "No file matches.")]);
  }

  #fileRow({ name, kind, moved_from }, isLeft) {
    const view = el("pre.diff", { tabindex: 0, role: "region", "aria-label": `Diff of ${name}` });
    const ontoggle = async ({ target }) => {
      if (!target.open) return;
      fill(view, [el("span.muted", {}, "Loading…")]);
      const query = new URLSearchParams({ session: this.#chat.name, file: name });
      try {
        const { files } = await api(`turns/${this.#turn.number}/diff?${query}`, { signal: this.#chat.signal });
        const text = files.map((one) => one.diff.replace(/^--- .*\n\+\+\+ .*\n(?=@@ )/m, "")).join("");
        fill(view, diffBlocks(unhidden(text) || "No lines changed."));
      } catch (error) {
        fill(view, [el("span.error", {}, error.message)]);
      }
    };
    return el("details", { ontoggle },
      el("summary", {},
        el("span.kind", { "data-kind": kind }, kind),
        el("code", {}, moved_from && [el("bdi", {}, unhidden(moved_from)), " → "], el("bdi", {}, unhidden(name))),
        isLeft && el("span.badge", {}, "left")),
      view);
  }

  /** `wish()` gives the action, and whether to force it. */
  #restoring(wish) {
    return reporting(async () => {
      if (this.node.ariaBusy) return;
      const [action, force] = wish(), { name: session, signal } = this.#chat;
      this.node.ariaBusy = "true";
      showProblem("");
      try {
        const turn = await api(`turns/${this.#turn.number}/${action}`, { body: { session, force }, signal });
        const hadFocus = this.#left.contains(document.activeElement);
        this.show(turn);
        if (hadFocus) this.#button.focus();
      } finally {
        this.node.ariaBusy = null;
      }
    });
  }
}
