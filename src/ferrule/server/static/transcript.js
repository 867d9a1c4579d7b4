// Draw a conversation, from stored messages and from a run's events alike.

/** What one agent says, step by step. */
class Lane {
  #step = {};
  /** The line of a wait that is going on. */
  #wait;

  constructor(node) {
    this.node = node;
  }

  say(text) {
    if (!this.#step.answer) this.node.append((this.#step.answer = new Markdown()).node);
    this.#step.answer.write(text);
    this.#step.said = (this.#step.said ?? "") + text;
  }

  think(text) {
    this.#step.thought ??= this.node.appendChild(el("details.thought", {}, el("summary", {}, "Reasoning"), el("p")));
    this.#step.thought.lastChild.append(text);
  }

  /** A notice with a fraction is one line, which changes in place and goes away. */
  notice({ kind, text, fraction }) {
    if (kind === "nudge") this.endStep(); // what the model announced stays, as in the stored conversation
    if (fraction == null) this.node.append(el("p.note", {}, text));
    else if (fraction >= 1) this.endWait();
    else (this.#wait ??= this.node.appendChild(el("p.note"))).textContent = text;
  }

  endWait() {
    this.#wait?.remove();
    this.#wait = null;
  }

  retract() {
    this.#step.answer?.node.remove();
    this.#step.thought?.remove();
    this.#step = {};
  }

  /** `text` is the answer, whatever was streamed before. */
  conclude(text) {
    if (text.trim() !== (this.#step.said ?? "").trim()) {
      this.#step.answer?.node.remove();
      this.#step = {};
      this.say(text);
    }
    this.endStep();
  }

  endStep() {
    this.#step.answer?.end();
    this.#step = {};
  }

  add(node) {
    this.endStep();
    this.node.append(node);
  }
}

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

  showMessage(message, place) {
    if (message.automatic) {
      const news = /^\[The user has (undone|restored) /.exec(message.text);
      const words = news ? `ferrule told the model what you ${news[1] === "undone" ? "undid" : "redid"}` : "ferrule asked the model again";
      this.main.add(el(`details.thought${news ? ".news" : ""}`, {}, el("summary", {}, words), el("p", {}, message.text)));
    } else if (message.role === "user") {
      const node = el("div.user", {}, fileList(message.files), message.text && el("p", {}, message.text));
      this.main.add(node);
      this.#turns.push({ place, node: node.previousSibling?.matches(".news") ? node.previousSibling : node });
    } else if (message.role === "tool") this.#finish(message);
    else {
      if (message.reasoning) this.main.think(message.reasoning);
      if (message.text) this.main.say(message.text);
      this.main.endStep();
      for (const call of message.calls) this.#cardOf(call);
    }
  }

  showEvent(event) {
    const lane = this.#laneOf(event);
    if (event.fraction == null || event.type !== "notice") lane.endWait();
    if (event.type === "text") lane.say(event.text);
    else if (event.type === "reasoning") lane.think(event.text);
    else if (event.type === "retract") lane.retract();
    else if (event.type === "tool_call") this.#cardOf(event)?.show("running");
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
    this.#panels.delete(id);
    this.#open.get(id)?.show("running");
  }

  /** Nothing runs any more. */
  halt() {
    this.ask([]);
    this.elicit([]);
    for (const lane of [this.main, ...this.#lanes.values()]) lane.endWait();
    for (const card of this.#open.values()) card.show("stopped");
  }

  /** A resumed run asks again for the replies that were cut off. */
  rewind() {
    for (const lane of [this.main, ...this.#lanes.values()]) lane.retract();
  }

  #laneOf({ parent, agent }) {
    const card = this.#open.get(parent);
    if (!card) return this.main;
    if (!this.#lanes.has(parent)) {
      card.inner.append(el("div.caption", {}, agent));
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
