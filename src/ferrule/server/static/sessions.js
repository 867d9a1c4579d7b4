// The list of past sessions.

const SESSIONS_LISTED = 100, LOOK_EVERY_MS = 2000;
const RUN_WORDS = { running: "running", waiting: "needs approval" };
const nextSessionList = latestOnly();
const sessionPath = (name) => `sessions/${encodeURIComponent(name)}`;
let drawnSessions;

async function fetchSessions() {
  const q = $("session-search").value.trim(), current = chat, wasSettled = !chat.isBusy && !chat.run;
  const query = new URLSearchParams({ limit: SESSIONS_LISTED, q });
  const { sessions } = await api(`sessions?${query}`, { signal: nextSessionList() });
  const isCut = sessions.length === SESSIONS_LISTED;
  showSessions(sessions, isCut ? "Search to find older ones." : !sessions.length && (q ? "No session matches." : "No sessions yet."));
  if (wasSettled && current === chat) await keepUp(sessions.find((one) => one.name === chat.name), !q && !isCut);
}

const listSessions = reporting(fetchSessions);

/** Other tabs and programs change sessions too. Nobody asked for this look, so its failure is not shown. */
async function watchSessions() {
  if (!document.hidden && !$("app").hidden) await fetchSessions().catch(() => {});
  setTimeout(watchSessions, LOOK_EVERY_MS);
}

function showSessions(sessions, note) {
  const listed = JSON.stringify([sessions, note]);
  if (listed === drawnSessions) return;
  drawnSessions = listed;
  const focused = $("sessions").contains(document.activeElement) && document.activeElement.hash;
  fill($("sessions"), [...sessions.map(sessionRow), note && el("li.hint", {}, note)]);
  markCurrentLinks();
  if (focused) [...$("sessions").querySelectorAll("a")].find((one) => one.hash === focused)?.focus();
}

function sessionRow({ name, title, updated, finished, status }) {
  const label = title || name, state = RUN_WORDS[status] ?? (!finished && "unfinished");
  const onclick = reporting(async () => {
    if (!confirm(`Delete “${label}”? This cannot be undone.`)) return;
    await request(sessionPath(name), { method: "DELETE" });
    forgetChoice(name);
    if (chat.name === name && !chat.signal.aborted) await leaveDeleted();
    $("session-search").focus();
    await listSessions();
  });
  return el("li", {},
    el("a", { href: sessionHash(name), title: label },
      el("span", {}, label), el("small", {}, when(updated), state && ` · ${state}`)),
    el("button.quiet", { "aria-label": `Delete ${label}`, onclick }, icon("trash")));
}

function when(updated) {
  const date = new Date(updated);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], isToday ? { timeStyle: "short" } : { dateStyle: "medium" });
}

$("session-search").oninput = listSessions;
