// The question on a call that waits for a yes or a no.

/** `answer(body)` sends the user's word. */
function approvalPanel(question, answer) {
  const say = (word) => reporting(async () => {
    panel.disabled = true;
    try {
      await answer({ id: question.id, answer: word, reason: (word === "no" && reason.value.trim()) || undefined });
    } finally {
      panel.disabled = false;
    }
  });
  const reason = el("input", {
    "aria-label": "Reason for denying",
    placeholder: "Reason for denying (optional)",
    onkeydown: (event) => void (isEnter(event) && say("no")()),
  });
  const panel = el("fieldset.approval", { tabindex: -1, "aria-label": `Allow ${question.name}?` },
    el("p", {}, el("strong", {}, `Allow ${question.name}?`), el("span.muted", {}, ` Why it asks: ${question.reason}`)),
    question.preview && previewOf(unhidden(question.preview)),
    el("div.answers", {},
      el("button.primary", { onclick: say("yes") }, "Allow once"),
      !question.every_time && el("button", { onclick: say("always"), title: "For the rest of this session" }, "Always allow"),
      reason,
      el("button", { onclick: say("no") }, "Deny")));
  return panel;
}

function previewOf(text) {
  return /^@@ /m.test(text) ? el("pre.diff", {}, diffBlocks(text)) : el("pre", {}, text);
}
