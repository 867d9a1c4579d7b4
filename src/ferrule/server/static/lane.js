// What one agent says, step by step.

class Lane {
  #step = {};
  /** The line of a wait that is going on. */
  #wait;
  /** Of the reply that is being waited for. */
  #request = { since: Date.now(), tries: 1, isFallback: false };

  constructor(node) {
    this.node = node;
  }

  /** The agent's model is asked from this time on. */
  begin(since) {
    this.#request = { since, tries: 1, isFallback: false };
  }

  /** What the agent is waiting for, given what its model is called. */
  activity(model) {
    const { since, tries, isFallback } = this.#request, { answer, thought } = this.#step;
    const waiting = `Waiting for ${isFallback ? "the fallback model" : model}${tries > 1 ? `, try ${tries}` : ""}`;
    return { since, words: this.#wait?.textContent ?? (answer ? "Writing" : thought ? "Thinking" : waiting) };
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

  showReply({ reasoning, text }) {
    if (reasoning) this.think(reasoning);
    if (text) this.say(text);
    this.endStep();
  }

  /** A notice with a fraction is one line, which changes in place and goes away. */
  notice({ kind, text, fraction }) {
    if (kind === "nudge") this.endStep(); // what the model announced stays, as in the stored conversation
    if (kind === "retry" || kind === "unreached") this.#request.tries++;
    if (kind === "fallback") Object.assign(this.#request, { tries: 1, isFallback: true });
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
