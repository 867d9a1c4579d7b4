// Say how long something took, or has been going on.

function duration(seconds) {
  return seconds < 1 ? `${Math.round(seconds * 1000)} ms` : seconds < 60 ? `${seconds.toFixed(1)} s` : elapsed(seconds);
}

function elapsed(seconds) {
  return `${seconds < 60 ? "" : `${Math.floor(seconds / 60)} min `}${Math.floor(seconds % 60)} s`;
}

/** A node that counts the seconds from `since`. A screen reader would announce each of them, so it gets none. */
function clock(since) {
  return tick(el("span.clock", { "data-since": since, "aria-hidden": "true" }));
}

function tick(node) {
  const seconds = (Date.now() - node.dataset.since) / 1000, text = seconds < 1 ? "" : ` · ${elapsed(seconds)}`;
  if (node.textContent !== text) node.textContent = text;
  return node;
}

setInterval(() => document.querySelectorAll(".clock").forEach(tick), 250);
