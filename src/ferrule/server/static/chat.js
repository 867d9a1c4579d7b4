// The open session: load it, start and follow its runs, answer and stop them.

const nextChat = latestOnly(), nextChanges = latestOnly();
const DOUBLE_CLICK_MS = 500, SLOW_TOOLS_MS = 700;
/**
 * `run` is the one being followed. `signal` aborts when the user leaves the session. `changes` has a panel for each turn.
 * `count` is the number of stored messages that are shown, or null after a run that was followed here.
 */
let chat = {};

async function openChat(name) {
  const current = (chat = { name, signal: nextChat(), transcript: new Transcript($("transcript")), isBusy: true, count: 0 });
  current.changes = new Map();
  openDraft(name);
  openChoice(name);
  $("welcome").hidden = Boolean(name);
  showState("");
  try {
    if (name) showSession(current, await api(sessionPath(name), { signal: current.signal }));
  } catch (error) {
    if (error.status !== 404) throw error;
    await leaveDeleted();
    showProblem(`There is no conversation “${name}”. It may have been deleted.`);
  } finally {
    current.isBusy = false;
  }
}

/** What was being written moves to the new chat. */
async function leaveDeleted() {
  history.replaceState(null, "", location.pathname);
  markCurrentLinks();
  forgetChoice(chat.name);
  moveDraft("");
  await openChat("");
}

/** Another tab or program may have gone on with the open session, or deleted it. `listed` is its row, if it has one. */
async function keepUp(listed, isWholeList) {
  if (!chat.name || chat.signal.aborted || chat.isBusy || chat.run) return;
  chat.count ??= listed?.messages;
  if (listed ? listed.status || listed.messages !== chat.count : isWholeList && chat.count) await openChat(chat.name);
}

function showSession(current, session) {
  const { choice: stored, messages, notices, run, finished, usage } = session, last = notices.at(-1);
  const failure = !run && last?.kind === "failure" && last.place === messages.length && notices.pop().text;
  current.count = messages.length;
  openChoice(current.name, stored);
  current.transcript.showStored(session);
  current.transcript.halt();
  scrollToEnd();
  listChanges(current);
  if (run) follow(current, run);
  else if (finished) showState(spent(usage));
  else showState(failure || "This run did not finish.", { kind: failure ? "failed" : "", canResume: true });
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
  const current = chat, canResume = !$("resume").hidden;
  if (current.isBusy || current.run) return null;
  current.isBusy = true;
  showProblem("");
  showState("Getting the agent and its tools ready", { kind: "running", since: Date.now() });
  try {
    const chosen = { ...choice };
    const run = await api("runs", { body: { session: current.name || undefined, ...(await chosenFields(chosen)), ...fields } });
    keepToolsFor(run.session, chosen);
    return run;
  } catch (error) {
    if (!current.signal.aborted) showState("", { canResume });
    throw error;
  } finally {
    current.isBusy = false;
  }
}

async function send() {
  const current = chat, message = draft();
  if (!message.text.trim() && !message.files.length) return;
  const run = await startRun({ prompt: message.text, files: message.files });
  if (!run) return;
  clearDraft(current.name, message);
  if (current.signal.aborted) return listSessions();
  if (!current.name) {
    history.pushState(null, "", sessionHash((current.name = run.session)));
    markCurrentLinks();
    moveDraft(run.session);
    openChoice(run.session, choice);
  }
  $("welcome").hidden = true;
  current.transcript.showPrompt(message, run.messages_before);
  scrollToEnd();
  follow(current, run);
}

function follow(current, run) {
  Object.assign(current, { run, status: null, hasNews: false });
  placeChanges(current);
  showActivity(current);
  if (!offered.has_workers) watchToolsStart(current);
  reporting(async () => {
    try {
      for await (const event of runEvents(run.id, current.signal)) take(current, event);
    } catch (error) {
      if (error.status !== 404) throw error;
      await openChat(current.name); // the server was restarted: the run is gone, the session is not
    }
  })();
}

/** A run asks its model only once its tools are listed, and an MCP server may take long to start. */
async function watchToolsStart(current) {
  const show = (isSlow) => {
    current.areToolsSlow = isSlow;
    if (current.run && !current.hasNews && !current.signal.aborted) showActivity(current);
  };
  const timer = setTimeout(show, SLOW_TOOLS_MS, true);
  await fetchTools(current.signal).catch(() => {}); // the run itself tells what is wrong
  clearTimeout(timer);
  show(false);
}

function take(current, event) {
  if (event.type === "connection" && !event.isUp) return showState("Reconnecting…", { kind: "waiting" });
  if (event.type === "status") (ENDED.includes(event.status) ? showEnd : showRun)(current, event);
  else if (event.type !== "connection") {
    current.hasNews = true;
    current.transcript.showEvent(event);
  }
  if (event.type === "done") current.usage = event.usage;
  if (current.run) showActivity(current);
}

function showEnd(current, { status, error }) {
  Object.assign(current, { run: null, count: null });
  current.transcript.halt();
  placeChanges(current);
  listChanges(current);
  listSessions();
  const words = { done: spent(current.usage), cancelled: "Stopped.", failed: error?.message }[status];
  showState(words, { kind: status, canResume: status !== "done" });
  if (status !== "done") settleCalls(current);
}

const settleCalls = reporting(async ({ name, signal, transcript }) => {
  if (transcript.hasCalls) transcript.settle(await api(sessionPath(name), { signal }));
});

function showRun(current, run) {
  const { transcript } = current;
  if (run.status !== current.status) {
    transcript.main.begin(run.at);
    listSessions();
  }
  Object.assign(current, { run, status: run.status });
  transcript.elicit(run.elicitations, (body) => api(`runs/${run.id}/elicitations`, { body }));
  transcript.ask(run.status === "waiting" ? run.questions : [], async (body) => {
    await api(`runs/${run.id}/approvals`, { body });
    if (current.run === run) transcript.dropQuestion(body.id); // or else a newer status has seen to it
    scrollToEnd();
    focusQuestion();
  });
  transcript.showStatus(run);
  if (run.status === "waiting" || run.elicitations.length) focusQuestion();
}

/** The panel takes the focus, not its button, so that a key meant for something else approves nothing. */
function focusQuestion() {
  const { activeElement } = document;
  if (activeElement !== document.body && (activeElement !== $("prompt") || $("prompt").value)) return;
  ($("transcript").querySelector(".approval") ?? $("prompt")).focus();
}

// The second half of a double click would land on what took the button's place: Stop, Redo, or the next call's Allow.
$("chat").addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });
// Not every screen counts two taps as a double click.
$("send").onclick = () => {
  $("stop").disabled = true;
  setTimeout(() => ($("stop").disabled = false), DOUBLE_CLICK_MS);
};
$("composer").onsubmit = reporting((event) => {
  event.preventDefault();
  return send();
});
$("stop").onclick = reporting(() => api(`runs/${chat.run.id}/cancel`, { body: {} }));
$("resume").onclick = reporting(async () => {
  const current = chat, run = await startRun({});
  if (!run || current.signal.aborted) return;
  current.transcript.rewind();
  scrollToEnd();
  follow(current, run);
});
