// Build nodes. A string always becomes a text node, so nothing from a model or a tool is ever read as HTML.

const $ = (id) => document.getElementById(id);

/** `el("a.chip", {href, onclick}, ...children)`. Attributes and children that are false or null are left out. */
function el(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[name] = value;
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, children.flat());
}

function fill(node, children) {
  node.replaceChildren();
  for (const child of children) if (child) node.append(child);
  return node;
}

const ICONS = {
  alert: "M12 4 2.5 20h19zM12 10v4M12 17v.1",
  ban: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16M6.5 6.5l11 11",
  check: "m5 12.5 4.5 4.5L19 7.5",
  clip: "m19.5 11.5-7.5 7.5a5 5 0 0 1-7-7l8-8a3.3 3.3 0 0 1 4.7 4.7l-8 8a1.6 1.6 0 0 1-2.3-2.3L14.5 7",
  cross: "M6 6l12 12M18 6 6 18",
  dash: "M6 12h12",
  grid: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z",
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  menu: "M4 7h16M4 12h16M4 17h16",
  plus: "M12 5v14M5 12h14",
  redo: "m15 5 5 5-5 5M20 10H9a4.5 4.5 0 0 0 0 9h3",
  sliders: "M4 8h9M17 8h3M4 16h3M11 16h9M15 5v6M9 13v6",
  spin: "M12 4a8 8 0 1 1-8 8",
  stop: "M7 7h10v10H7z",
  theme: "M20 14A8 8 0 1 1 10 4a6.5 6.5 0 0 0 10 10z",
  trash: "M5 7h14M10 4h4M7 7l1 13h8l1-13",
  undo: "m9 5-5 5 5 5M4 10h11a4.5 4.5 0 0 1 0 9h-3",
  up: "M12 19V5M6 11l6-6 6 6",
};

function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.classList.add("icon", name);
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Spells out the characters that could hide or reorder a part of what is to be approved. */
const unhidden = (text) =>
  text.replace(/(?![\n\t]|\r\n)[\p{Cc}\p{Bidi_Control}\u200b\u2060\ufeff\u{e0000}-\u{e007f}]/gu, (character) =>
    `\\u{${character.codePointAt(0).toString(16)}}`);

/** A dialog covers the rest of the page, so the message goes into the one that is open. */
function showProblem(message) {
  (document.querySelector("dialog[open]") ?? $("app")).prepend($("problem"));
  $("problem").hidden = !message;
  $("problem-text").textContent = message;
}

/** An event handler whose failure is shown. */
const reporting = (action) => async (event) => {
  try {
    await action(event);
  } catch (error) {
    if (error.name !== "AbortError" && error.status !== 401) showProblem(error.message);
  }
};

/** A source of signals, each of which aborts the one before: a slow answer never overwrites a newer one. */
function latestOnly() {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return controller.signal;
  };
}

/** Not the Enter that confirms an input method's text, which Safari marks only by the key code. */
const isEnter = (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== 229;
