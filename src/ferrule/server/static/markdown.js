// Streamed Markdown. Each whole line is drawn once; only the unfinished last line is drawn again.

const LONGEST_DRAFT = 2000;
const FENCE = /^( *)(`{3,}(?=[^`]{0,200}$)|~{3,})(.*)/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +/;
const QUOTE = /^ {0,3}> ?/;

class Markdown {
  node = el("div.prose");
  #line = "";
  /** The open quotes and list items, outermost first. */
  #nesting = [];
  /** The open paragraph, code block or table. */
  #leaf = null;
  /** The nodes that show the unfinished line, and the state before it. */
  #draft = null;

  write(text) {
    const lines = text.split("\n"), rest = lines.pop();
    if (!lines.length && this.#draft?.tail) {
      this.#line += rest;
      this.#draft.tail.append(rest);
      return;
    }
    this.#dropDraft();
    for (const line of lines) {
      this.#draw(this.#line + line);
      this.#line = "";
    }
    this.#line += rest;
    if (!this.#line) return;
    this.#draft = { nodes: [], nesting: [...this.#nesting], leaf: this.#leaf };
    if (this.#line.length <= LONGEST_DRAFT) this.#draw(this.#line);
    else this.#draft.tail = this.#add(this.#leaf?.fence ? this.#leaf.node : this.node, el("span", {}, this.#line));
  }

  end() {
    if (this.#line) this.write("\n");
    return this.node;
  }

  #dropDraft() {
    if (!this.#draft) return;
    for (const node of this.#draft.nodes) node.remove();
    [this.#nesting, this.#leaf, this.#draft] = [this.#draft.nesting, this.#draft.leaf, null];
  }

  #add(parent, node) {
    this.#draft?.nodes.push(node);
    return parent.appendChild(node);
  }

  #addBlock(node) {
    this.#leaf = null;
    return this.#add(this.#nesting.at(-1)?.node ?? this.node, node);
  }

  #draw(whole) {
    let [line, left] = this.#continueNesting(whole.replace(/\r$/, ""));
    if (this.#leaf?.fence) return this.#drawCode(line);
    line = this.#beginNesting(line, left);
    const text = line.trim();
    let match;
    if (!text) this.#leaf = null;
    else if ((match = FENCE.exec(line))) this.#beginCode(match);
    else if ((match = /^(#{1,6}) /.exec(text))) {
      this.#addBlock(el(`h${Math.min(match[1].length + 1, 6)}`, {}, inline(text.slice(match[0].length))));
    } else if (isRule(text)) this.#addBlock(el("hr"));
    else if (this.#leaf?.aligns && text.includes("|")) this.#add(this.#leaf.node, tableRow("td", text, this.#leaf.aligns));
    else if (this.#leaf?.text?.includes("|") && isTableRule(text)) this.#beginTable(text);
    else {
      const node = this.#leaf?.text ? this.#leaf.node : this.#addBlock(el("p"));
      this.#leaf = { node, text, last: this.#add(node, el("span.line", {}, inline(text))) };
    }
  }

  /** The line without the marks of the blocks that it stays in, and the outermost block that it leaves. */
  #continueNesting(line) {
    for (const [depth, block] of this.#nesting.entries()) {
      if (!block.list && QUOTE.test(line)) line = line.replace(QUOTE, "");
      else if (block.list && (!line.trim() || indentOf(line) >= block.least)) line = outdent(line, block.width);
      else {
        [this.#nesting.length, this.#leaf] = [depth, null];
        return [line, block];
      }
    }
    return [line, null];
  }

  #beginNesting(line, left) {
    for (let match; this.#nesting.length < DEEPEST && !isRule(line); left = null) {
      if ((match = QUOTE.exec(line))) this.#nesting.push({ node: this.#addBlock(el("blockquote")) });
      else if ((match = ITEM.exec(line))) {
        const tag = match[2] ? "ol" : "ul";
        const list = left?.list?.localName === tag ? left.list : this.#addBlock(el(tag, { start: match[2] }));
        this.#nesting.push({ list, node: this.#add(list, el("li")), least: match[1].length + 2, width: match[0].length });
      } else break;
      line = line.slice(match[0].length);
    }
    return line;
  }

  #beginCode([, indent, fence, language]) {
    const node = el("code");
    const onclick = reporting(async ({ target }) => {
      await navigator.clipboard.writeText(node.textContent);
      target.textContent = "Copied";
      setTimeout(() => (target.textContent = "Copy"), 1500);
    });
    const copy = navigator.clipboard && el("button.quiet", { onclick }, "Copy");
    this.#addBlock(el("figure", {}, el("figcaption", {}, el("span", {}, language.trim()), copy), el("pre", {}, node)));
    this.#leaf = { node, fence, indent: indent.length };
  }

  #drawCode(line) {
    const { node, fence, indent } = this.#leaf, text = line.trim();
    if (text.startsWith(fence) && !text.replaceAll(fence[0], "")) this.#leaf = null;
    else this.#add(node, new Text(`${outdent(line, indent)}\n`));
  }

  #beginTable(rule) {
    if (this.#draft) return; // taking the heading out of its paragraph could not be undone
    const { node: paragraph, text, last } = this.#leaf, node = el("tbody");
    const aligns = cellsOf(rule).map((cell) => (cell.endsWith(":") ? (cell.startsWith(":") ? "center" : "right") : null));
    (paragraph.firstChild === last ? paragraph : last).remove();
    this.#addBlock(el("div.wide", {}, el("table", {}, el("thead", {}, tableRow("th", text, aligns)), node)));
    this.#leaf = { node, aligns };
  }
}

const indentOf = (line) => (line[0] === "\t" ? 4 : line.search(/[^ ]|$/));
const outdent = (line, width) => line.slice(line[0] === "\t" ? Math.min(width, 1) : Math.min(width, indentOf(line)));
const isRule = (line) => /^(-{3,}|\*{3,}|_{3,})$/.test(line.replaceAll(" ", ""));
const isTableRule = (text) => cellsOf(text).every((cell) => /^:?-+:?$/.test(cell));
const cellsOf = (text) =>
  text.replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));
const tableRow = (tag, text, aligns) =>
  el("tr", {}, cellsOf(text).map((cell, column) => el(tag, { class: aligns[column] }, inline(cell))));
