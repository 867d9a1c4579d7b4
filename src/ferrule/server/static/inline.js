// Markdown within one line, in one pass: code, emphasis and links.

const DEEPEST = 20;
const MARKS = /\\[!-/:-@[-`{-~]|`+|\*+|_+|~~|!?\[|\]|<br ?\/?>|https?:\/\/[^\s<>[\]`*"\u3000-\u303f\uff00-\uffef]+/g;
const TARGET = /\(((?:[^\s()]|\([^\s()]{0,200}\)){1,2000})(?: "[^"]{0,200}")?\)/y;
const EMPHASES = { "*": ["em"], "**": ["strong"], "***": ["em", "strong"], "~~": ["del"] };
const WORD = /[\p{L}\p{N}]/u;

function inline(text) {
  const nodes = [], open = [], unclosed = new Set();
  let at = 0;

  const begin = (mark) => {
    if (open.length < DEEPEST) open.push({ mark, index: nodes.length });
    nodes.push(mark);
  };
  /** What stands since the opening mark, which is dropped. */
  const takeSince = (depth) => nodes.splice(open.splice(depth)[0].index).slice(1);

  function code(mark) {
    const end = mark.length > 4 || unclosed.has(mark) ? -1 : text.indexOf(mark, at);
    if (end < 0) unclosed.add(mark);
    nodes.push(end < 0 ? mark : el("code", {}, text.slice(at, end)));
    if (end >= 0) at = end + mark.length;
  }

  function emphasis(mark) {
    const before = text[at - mark.length - 1] ?? " ", after = text[at] ?? " ";
    const isInWord = (neighbour) => mark[0] === "_" && WORD.test(neighbour);
    const tags = EMPHASES[mark.replaceAll("_", "*")];
    const depth = open.findLastIndex((one) => one.mark === mark);
    if (depth >= 0 && before.trim() && !isInWord(after)) {
      nodes.push(tags.reduce((inner, tag) => el(tag, {}, inner), takeSince(depth)));
    } else if (mark === "***" && before.trim() && open.at(-1)?.mark[0] === "*" && open.at(-1).mark !== mark) {
      const inner = open.at(-1).mark;
      emphasis(inner);
      emphasis(mark.slice(inner.length));
    } else if (tags && after.trim() && !isInWord(before)) begin(mark);
    else nodes.push(mark);
  }

  function endLink() {
    const depth = open.findLastIndex((one) => one.mark.endsWith("["));
    TARGET.lastIndex = at;
    const target = depth >= 0 && TARGET.exec(text);
    if (!target) {
      if (depth >= 0) open.splice(depth, 1);
      nodes.push("]");
      return;
    }
    at = TARGET.lastIndex;
    const isImage = open[depth].mark === "![";
    nodes.push(link(target[1], [isImage && "Image: ", ...takeSince(depth)]));
  }

  function bareLink(mark) {
    const endings = mark.includes("(") ? ".,;:!?'" : ".,;:!?')";
    let end = mark.length;
    while (endings.includes(mark[end - 1])) end--;
    nodes.push(link(mark.slice(0, end), [mark.slice(0, end)]), mark.slice(end));
  }

  for (let match; (MARKS.lastIndex = at), (match = MARKS.exec(text)); ) {
    const [mark] = match;
    nodes.push(text.slice(at, match.index));
    at = match.index + mark.length;
    if (mark[0] === "\\") nodes.push(mark[1]);
    else if (mark[0] === "`") code(mark);
    else if (mark[0] === "<") nodes.push(el("br"));
    else if (mark[0] === "h") bareLink(mark);
    else if (mark === "]") endLink();
    else if (mark.endsWith("[")) begin(mark);
    else emphasis(mark);
  }
  nodes.push(text.slice(at));
  return joinTexts(nodes);
}

function joinTexts(nodes) {
  const joined = [];
  for (const node of nodes) {
    if (typeof node === "string" && typeof joined.at(-1) === "string") joined[joined.length - 1] += node;
    else joined.push(node);
  }
  return joined;
}

/** An image is a link too: loading it would tell its host whatever the model put in the address. */
function link(href, label) {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return el("span", {}, label);
  const anchor = el("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, label);
  for (const inner of anchor.querySelectorAll("a")) inner.replaceWith(inner.textContent);
  return anchor;
}
