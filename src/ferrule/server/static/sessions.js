// The list of past sessions.

const SESSIONS_LISTED = 100;
const nextSessionList = latestOnly();
const sessionHash = (name) => `#session=${encodeURIComponent(name)}`;
const sessionPath = (name) => `sessions/${encodeURIComponent(name)}`;

const listSessions = reporting(async () => {
  const q = $("session-search").value.trim();
  const query = new URLSearchParams({ limit: SESSIONS_LISTED, q });
  const { sessions } = await api(`sessions?${query}`, { signal: nextSessionList() });
  const focused = $("sessions").contains(document.activeElement) && document.activeElement.hash;
  const note = sessions.length === SESSIONS_LISTED ? "Search to find older ones."
    : !sessions.length && (q ? "No session matches." : "No sessions yet.");
  fill($("sessions"), [...sessions.map(sessionRow), note && el("li.hint", {}, note)]);
  markCurrentLinks();
  if (focused) [...$("sessions").querySelectorAll("a")].find((one) => one.hash === focused)?.focus();
});

function sessionRow({ name, title, updated, finished }) {
  const label = title || name;
  const onclick = reporting(async () => {
    if (!confirm(`Delete “${label}”? This cannot be undone.`)) return;
    await request(sessionPath(name), { method: "DELETE" });
    if (location.hash === sessionHash(name)) location.hash = "";
    $("session-search").focus();
    await listSessions();
  });
  return el("li", {},
    el("a", { href: sessionHash(name), title: label },
      el("span", {}, label), el("small", {}, when(updated), !finished && " · unfinished")),
    el("button.quiet", { "aria-label": `Delete ${label}`, onclick }, icon("trash")));
}

function when(updated) {
  const date = new Date(updated);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], isToday ? { timeStyle: "short" } : { dateStyle: "medium" });
}

function markCurrentLinks() {
  for (const one of document.querySelectorAll("nav a")) {
    const isCurrent = one.hash === location.hash || (one.id === "to-tools" && location.hash.startsWith("#tools"));
    one.ariaCurrent = isCurrent ? "page" : null;
  }
}

$("session-search").oninput = listSessions;
