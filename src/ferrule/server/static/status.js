// The line above the composer, and the buttons that go with it.

/** With `since`, the words are followed by a clock. */
function showState(words, { kind = "", since, canResume = false } = {}) {
  const focused = document.activeElement;
  const status = $("status"), isSame = status.firstChild?.data === words && status.since === since;
  if (!isSame) fill(Object.assign(status, { since }), [words, since && clock(since)]);
  $("state").dataset.kind = kind;
  $("resume").hidden = !canResume;
  $("stop").hidden = !chat.run;
  $("send").hidden = Boolean(chat.run);
  if (focused?.hidden) $("prompt").focus();
}

function showActivity({ run, transcript, hasNews, areToolsSlow }) {
  if (run.elicitations.length) return showState("Waiting for your answer", { kind: "waiting" });
  if (run.status === "waiting") return showState("Waiting for your approval", { kind: "waiting" });
  const model = chosenModel() ? `the model ${chosenModel()}` : "the model";
  const first = offered.has_workers ? "a free worker and its model" : areToolsSlow ? "the tools to start" : model;
  const { words, since } = transcript.activity(hasNews ? model : first);
  showState(words, { kind: "running", since });
}

function spent(usage) {
  const tokens = usage ? usage.input_tokens + usage.output_tokens : 0;
  return tokens ? counted(tokens, "token") + (usage.cost ? ` · about $${usage.cost.toFixed(4)}` : "") : "";
}
