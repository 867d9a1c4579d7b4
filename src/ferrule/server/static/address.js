// The address says what is shown: `#session=NAME`, `#tools`, `#tools=NAME`, or else a new chat.

const sessionHash = (name) => `#session=${encodeURIComponent(name)}`;

/** The view and its value, however the address was encoded. */
function addressed(hash = location.hash) {
  const [[view, value] = []] = new URLSearchParams(hash.slice(1).replace(/[+&]/g, encodeURIComponent));
  return ["tools", "token"].includes(view) ? [view, value] : ["session", view === "session" ? value.trim() : ""];
}

function markCurrentLinks() {
  const [view, value] = addressed();
  for (const link of document.querySelectorAll("nav a")) {
    const [itsView, itsValue] = addressed(link.hash);
    link.ariaCurrent = itsView === view && (itsValue === value || link.id === "to-tools") ? "page" : null;
  }
}
