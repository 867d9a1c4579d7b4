// Draw a conversation, from stored messages and from a run's events alike.

/** A stored call or result, with the id that it has in events. */
const inside = (parent, one) => (parent ? { ...one, parent, id: `${parent}/${one.id}` } : one);

class Transcript {
  #lanes = new Map();
  /** The cards of the calls that have no result yet. */
  #open = new Map();
  #finished = new Set();
  #panels = new Map();
  /** The forms of running tools, by their question's key. */
  #forms = new Map();
  /** Where each turn begins: its first node, and the least place that its prompt can have among the messages. */
  #turns = [];

  constructor(node) {
    node.replaceChildren();
    this.main = new Lane(node);
  }

  get hasCalls() {
    return this.#open.size + this.#finished.size > 0;
  }

  /** Stored messages and their notices, up to where the events of `run` take over. `parent` is the call that they are in. */
  showStored({ messages, notices, run }, parent, isReplayed = false) {
    const shown = messages.slice(0, run?.first_message), noticesAt = Map.groupBy(notices, (notice) => notice.place);
    const answered = new Set(shown.map((message) => message.id));
    const note = (place) => noticesAt.get(place)?.forEach((notice) => this.#laneOf({ parent }).notice(notice));
    shown.forEach((message, place) => {
      if (!isReplayed) note(place);
      if (message.role === "tool") return this.#finish(inside(parent, message));
      if (!parent && message.role === "user") return this.showPrompt(message, place);
      if (message.role === "assistant" && !isReplayed) this.#laneOf({ parent }).showReply(message);
      for (const call of (message.calls ?? []).map((one) => inside(parent, one))) {
        this.#cardOf(call);
        // A run that goes on with this call tells its words again. Cards are known by their ids, but words are not.
        if (call.inner) this.showStored(call.inner, call.id, isReplayed || (run && !answered.has(call.id)));
      }
    });
    if (!isReplayed && !run) note(shown.length);
  }

  /** A run that is stopped reports no results, but stores them. */
  settle({ messages }, parent) {
    for (const message of messages) {
      for (const call of message.calls ?? []) if (call.inner) this.settle(call.inner, inside(parent, call).id);
      if (message.role === "tool" && this.#open.has(inside(parent, message).id)) this.#finish(inside(parent, message));
    }
  }

  showPrompt(message, place) {
    if (message.automatic) {
      const news = /^\[The user has (undone|restored) /.exec(message.text);
      const words = news ? `ferrule told the model what you ${news[1] === "undone" ? "undid" : "redid"}` : "ferrule asked the model again";
      return this.main.add(el(`details.thought${news ? ".news" : ""}`, {}, el("summary", {}, words), el("p", {}, message.text)));
    }
    const node = el("div.user", {}, fileList(message.files), message.text && el("p", {}, message.text));
    this.main.add(node);
    this.#turns.push({ place, node: node.previousSibling?.matches(".news") ? node.previousSibling : node });
  }

  /** What the run is waiting for: its innermost running calls, or else the model. */
  activity(model) {
    const running = [...this.#open].filter(([, card]) => card.state === "running");
    const cards = running.filter(([id]) => !running.some(([other]) => other.startsWith(`${id}/`))).map(([, card]) => card);
    if (!cards.length) return this.main.activity(model);
    const names = [...new Set(cards.map((card) => card.worker))];
    const listed = names.length > 3 ? counted(cards.length, "call") : names.join(", ");
    return { words: `Waiting for ${listed}`, since: Math.min(...cards.map((card) => card.since)) };
  }

  showEvent(event) {
    if (this.#finished.has(event.parent)) return; // it was drawn from the store
    const lane = this.#laneOf(event);
    if (event.fraction == null || event.type !== "notice") lane.endWait();
    if (event.type === "tool_result") lane.begin(event.at);
    if (event.type === "text") lane.say(event.text);
    else if (event.type === "reasoning") lane.think(event.text);
    else if (event.type === "retract") lane.retract();
    else if (event.type === "tool_call") this.#showRunning(event);
    else if (event.type === "tool_progress") this.#cardOf(event)?.progress(event);
    else if (event.type === "tool_result") this.#finish(event);
    else if (event.type === "notice") lane.notice(event);
    else if (event.type === "compaction") lane.add(el("p.note", {}, "Earlier messages were shortened for the model."));
    else if (event.type === "done") {
      lane.conclude(event.text);
      if (event.finish_reason !== "stop") lane.add(el("p.note", {}, "The answer was cut short."));
    }
  }

  /** The first node after the turn of the prompt at this place. The last turn has none. */
  nodeAfterTurn(place) {
    return this.#turns.find((turn) => turn.place > place)?.node ?? null;
  }

  /** No call runs while a question waits, and one that was denied never will. */
  showStatus({ status, denied, at }) {
    for (const [id, card] of this.#open) {
      if (denied.includes(id)) card.show("denied");
      else if (status === "waiting" && card.state === "running") card.show("held");
      else if (status === "running" && card.state === "held") card.show("running", at);
    }
  }

  /** Shows these questions and no others. One that is already shown keeps what was typed into it. */
  ask(questions, answer) {
    for (const id of this.#panels.keys()) if (!questions.some((one) => one.id === id)) this.dropQuestion(id);
    for (const question of questions) {
      const card = this.#cardOf(question);
      if (!card || this.#panels.has(question.id)) continue;
      card.show("waiting");
      card.details.open = !question.preview;
      this.#panels.set(question.id, card.node.appendChild(approvalPanel(question, answer)));
    }
  }

  /** As `ask`, for the questions of running tools. */
  elicit(questions, send) {
    for (const [key, { id, node }] of this.#forms) {
      if (questions.some((one) => one.key === key)) continue;
      node.remove();
      this.#forms.delete(key);
      this.#open.get(id)?.show("running");
    }
    for (const question of questions) {
      const card = this.#cardOf(question);
      if (!card || this.#forms.has(question.key)) continue;
      card.show("asking");
      this.#forms.set(question.key, { id: question.id, node: card.node.appendChild(elicitationPanel(question, send)) });
    }
  }

  dropQuestion(id) {
    this.#panels.get(id)?.remove();
    if (this.#panels.delete(id)) this.#open.get(id)?.show("held");
  }

  /** Nothing runs any more. */
  halt() {
    this.ask([]);
    this.elicit([]);
    for (const lane of [this.main, ...this.#lanes.values()]) lane.endWait();
    for (const card of this.#open.values()) if (card.state !== "denied") card.show("unfinished");
  }

  /** A resumed run asks again for the replies that were cut off. */
  rewind() {
    for (const lane of [this.main, ...this.#lanes.values()]) lane.retract();
  }

  #showRunning(call) {
    const card = this.#cardOf(call);
    if (card?.state !== "denied") card?.show("running", call.at);
  }

  #laneOf({ parent }) {
    const card = this.#open.get(parent);
    if (!card) return this.main;
    if (!this.#lanes.has(parent)) {
      card.inner.append(el("div.caption", {}, card.worker));
      this.#lanes.set(parent, new Lane(card.inner));
    }
    return this.#lanes.get(parent);
  }

  /** A resumed run reports its open calls again, so a call may already have its card. */
  #cardOf(call) {
    if (!this.#open.has(call.id) && !this.#finished.has(call.id)) {
      this.#open.set(call.id, new Card(call));
      this.#laneOf(call).add(this.#open.get(call.id).node);
    }
    return this.#open.get(call.id);
  }

  #finish(result) {
    this.dropQuestion(result.id);
    this.#cardOf(result)?.finish(result);
    this.#lanes.get(result.id)?.endStep();
    this.#open.delete(result.id);
    this.#finished.add(result.id);
  }
}
