// Draw a diff, however long it is.

const LINE_KINDS = { "+": "added", "-": "removed", "@": "muted", "\\": "muted" };
const LINES_IN_BLOCK = 200;

/** Lines of one kind share a block, and the browser lays out only the blocks that are in view. */
function diffBlocks(text) {
  const blocks = [];
  for (const line of text.split(/(?<=\n)/)) {
    const kind = LINE_KINDS[line[0]], last = blocks.at(-1);
    if (last && last.kind === kind && last.lines.length < LINES_IN_BLOCK) last.lines.push(line);
    else blocks.push({ kind, lines: [line] });
  }
  return blocks.map(({ kind, lines }) => {
    const block = el("span", { class: kind }, lines.join(""));
    block.style.containIntrinsicHeight = `auto ${lines.length}lh`;
    return block;
  });
}
