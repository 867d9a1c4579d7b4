// The open session: load it, start and follow its runs, answer and stop them.

const nextChat = latestOnly(), nextChanges = latestOnly();
const STATUS_WORDS = { running: "Working…", waiting: "Waiting for your approval", cancelled: "Stopped." };
const wordsFor = (run) => (run.elicitations.length ? "Waiting for your answer" : STATUS_WORDS[run.status]);
/** `run` is the one being followed. `signal` aborts when the user leaves the session. `changes` has a panel for each turn. */
let chat = {};

async function openChat(name) {
  const current = (chat = { name, signal: nextChat(), transcript: new Transcript($("transcript")), isBusy: true });
  current.changes = new Map();
  isAgentPicked = false;
  $("welcome").hidden = Boolean(name);
  showState("");
  try {
    if (name) showSession(current, await api(sessionPath(name), { signal: current.signal }));
  } finally {
    current.isBusy = false;
  }
}

function showSession(current, { choice: chosen, messages, run, finished, usage }) {
  setChoice(chosen);
  messages.slice(0, run?.first_message).forEach((message, place) => current.transcript.showMessage(message, place));
  scrollToEnd();
  listChanges(current);
  if (run) return follow(current, run);
  current.transcript.halt();
  showState(finished ? spent(usage) : "This run did not finish.", { canResume: !finished });
}

const listChanges = reporting(async (current) => {
  if (!current.transcript.hasCalls) return;
  const signal = AbortSignal.any([current.signal, nextChanges()]);
  const { turns } = await api(`turns?${new URLSearchParams({ session: current.name })}`, { signal });
  const earlier = current.changes;
  current.changes = new Map();
  for (const turn of turns) {
    const key = `${turn.prompt}:${turn.number}`, changes = earlier.get(key) ?? new Changes(current);
    earlier.delete(key);
    current.changes.set(key, changes);
    changes.show(turn);
  }
  for (const gone of earlier.values()) gone.node.remove();
  placeChanges(current);
});

/** Each turn ends with its changes, but not while it goes on. */
function placeChanges({ changes, transcript, run }) {
  for (const one of changes.values()) {
    const next = transcript.nodeAfterTurn(one.prompt);
    one.lock(Boolean(run));
    if (run && !next) one.node.remove();
    else if (!one.node.isConnected) transcript.main.node.insertBefore(one.node, next);
  }
}

async function startRun(fields) {
  const current = chat;
  if (current.isBusy || current.run) return null;
  current.isBusy = true;
  showProblem("");
  try {
    return await api("runs", { body: { session: current.name || undefined, ...chosenFields(!current.name), ...fields } });
  } finally {
    current.isBusy = false;
  }
}

async function send() {
  const current = chat, message = draft();
  if (!message.text.trim() && !message.files.length) return;
  const run = await startRun({ prompt: message.text, files: message.files });
  if (!run) return;
  clearDraft(message);
  if (current.signal.aborted) return listSessions();
  if (!current.name) history.pushState(null, "", sessionHash((current.name = run.session)));
  $("welcome").hidden = true;
  current.transcript.showMessage({ role: "user", ...message }, run.messages_before);
  scrollToEnd();
  follow(current, run);
}

function follow(current, run) {
  current.run = run;
  placeChanges(current);
  showState(STATUS_WORDS.running, { kind: "running" });
  reporting(async () => {
    let isListed = false;
    try {
      for await (const event of runEvents(run.id, current.signal)) {
        take(current, event);
        // A new session is stored by the time the model says anything.
        if (event.type === "status" ? event.status !== "running" : !isListed) listSessions();
        isListed ||= event.type !== "status";
      }
    } catch (error) {
      if (error.status !== 404) throw error;
      await openChat(current.name); // the server was restarted: the run is gone, the session is not
    }
  })();
}

function take(current, event) {
  if (event.type === "status") showRun(current, event);
  else if (event.type === "connection") {
    showState(event.isUp ? wordsFor(current.run) : "Reconnecting…", { kind: current.run.status });
  } else current.transcript.showEvent(event);
  if (event.type === "done") current.usage = event.usage;
}

function showRun(current, run) {
  if (ENDED.includes(run.status)) {
    current.run = null;
    current.transcript.halt();
    placeChanges(current);
    listChanges(current);
    const words = { done: spent(current.usage), cancelled: STATUS_WORDS.cancelled, failed: run.error?.message }[run.status];
    return showState(words, { kind: run.status, canResume: run.status !== "done" });
  }
  current.run = run;
  showState(wordsFor(run), { kind: run.status });
  current.transcript.elicit(run.elicitations, (body) => api(`runs/${run.id}/elicitations`, { body }));
  current.transcript.ask(run.status === "waiting" ? run.questions : [], async (body) => {
    await api(`runs/${run.id}/approvals`, { body });
    if (current.run === run) current.transcript.dropQuestion(body.id); // or else a newer status has seen to it
    scrollToEnd();
    focusQuestion();
  });
  if (run.status === "waiting" || run.elicitations.length) focusQuestion();
}

/** The panel takes the focus, not its button, so that a key meant for something else approves nothing. */
function focusQuestion() {
  const { activeElement } = document;
  if (activeElement !== document.body && (activeElement !== $("prompt") || $("prompt").value)) return;
  ($("transcript").querySelector(".approval") ?? $("prompt")).focus();
}

function showState(words, { kind = "", canResume = false } = {}) {
  const hadFocus = [$("stop"), $("send"), $("resume")].includes(document.activeElement);
  $("status").textContent = words;
  $("state").dataset.kind = kind;
  $("resume").hidden = !canResume;
  $("stop").hidden = !chat.run;
  $("send").hidden = Boolean(chat.run);
  if (hadFocus) $("prompt").focus();
}

function spent(usage) {
  const tokens = usage ? usage.input_tokens + usage.output_tokens : 0;
  return tokens ? counted(tokens, "token") + (usage.cost ? ` · about $${usage.cost.toFixed(4)}` : "") : "";
}

// The view keeps to the end until the user scrolls up.
let keepsToEnd = true, lastScrollTop = 0;

function scrollToEnd() {
  keepsToEnd = true;
  $("scroller").scrollTop = $("scroller").scrollHeight;
}

$("scroller").onscroll = ({ target: { scrollTop, scrollHeight, clientHeight } }) => {
  keepsToEnd = scrollHeight - scrollTop - clientHeight < 24 || (keepsToEnd && scrollTop >= lastScrollTop);
  lastScrollTop = scrollTop;
};
$("transcript").onclick = ({ target }) => {
  if (target.closest("summary, .changes") && chat.run?.status !== "running") keepsToEnd = false;
};
new ResizeObserver(() => keepsToEnd && scrollToEnd()).observe($("transcript"));

$("composer").onsubmit = reporting((event) => {
  event.preventDefault();
  return send();
});
$("stop").onclick = reporting(() => api(`runs/${chat.run.id}/cancel`, { body: {} }));
$("resume").onclick = reporting(async () => {
  const current = chat, run = await startRun({});
  if (!run || current.signal.aborted) return;
  current.transcript.rewind();
  follow(current, run);
});
