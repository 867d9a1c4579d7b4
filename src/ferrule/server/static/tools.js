// The tools page: every tool of the chosen agent, and a form to try each.

const nextCatalog = latestOnly();
let catalog = [];

/** Tool files change at any time. A form that is being filled in stays, unless its tool has changed. */
const refreshTools = reporting(async () => {
  const before = JSON.stringify(catalog), shown = JSON.stringify(addressedTool());
  catalog = (await fetchTools(nextCatalog())).sort((one, other) => other.available - one.available);
  if (JSON.stringify(catalog) !== before || !$("tool-list").hasChildNodes()) listTools();
  if (JSON.stringify(addressedTool()) !== shown) showTool();
});

const addressedTool = () => catalog.find((one) => one.name === addressed()[1]);

function openTools() {
  if (catalog.length) listTools();
  showTool();
  return refreshTools();
}

function showTool() {
  const tool = addressedTool();
  $("tools").classList.toggle("has-tool", Boolean(tool));
  fill($("tool"), tool ? toolView(tool) : [el("p.muted.empty", {}, "Choose a tool to read about it and try it.")]);
  $("tool").querySelector("h2")?.focus();
}

function listTools() {
  const words = $("tool-search").value.toLowerCase().split(/\s+/);
  const found = catalog.filter((tool) =>
    words.every((word) => `${tool.name} ${tool.toolset} ${tool.description}`.toLowerCase().includes(word)));
  const missing = found.filter((tool) => !tool.available).length;
  $("tool-count").textContent = `${found.length - missing} ready for ${chosenAgent().title}${missing ? `, ${missing} unavailable` : ""}`;
  const groups = Map.groupBy(found, (tool) => (tool.available ? tool.toolset || tool.source : "Unavailable"));
  fill($("tool-list"), [...groups].flatMap(([title, tools]) => [el("h2.caption", {}, title), ...tools.map(toolRow)]));
  markCurrentLinks();
}

function toolRow({ name, available, description, reason }) {
  return el("a", { href: `#tools=${encodeURIComponent(name)}`, class: available ? null : "off" },
    el("span.name", {}, name), el("small", {}, available ? description : reason));
}

function toolView(tool) {
  const access = tool.available && (tool.read_only ? "read-only" : "may change things");
  const description = new Markdown();
  description.write(tool.description ?? "");
  return [
    el("a.back", { href: "#tools" }, "← All tools"),
    el("h2.name", { tabindex: -1 }, tool.name),
    el("p.badges", {}, [tool.source, access].map((word) => word && el("span.badge", {}, word))),
    description.end(),
    tool.available ? trialForm(tool) : el("p.unavailable", {}, el("strong", {}, "Unavailable. "), tool.reason),
  ];
}

function trialForm(tool) {
  const form = schemaForm(tool.parameters), outcome = el("div", { "aria-live": "polite" });
  let isRunning = false;
  const onsubmit = async (event) => {
    event.preventDefault();
    if (isRunning) return;
    isRunning = true;
    const body = { arguments: form.read(), agent: $("agent").value }, card = new Card({ name: tool.name });
    card.details.open = true;
    outcome.replaceChildren(card.node);
    const refused = (error) => ({ ok: false, text: error.message, seconds: 0 });
    card.finish(await api(`tools/${encodeURIComponent(tool.name)}/call`, { body }).catch(refused));
    outcome.scrollIntoView({ block: "nearest" });
    isRunning = false;
  };
  const warning = !tool.read_only && el("span.hint", {}, "This runs the real tool, and does not ask again.");
  return el("form.trial", { onsubmit, "aria-label": `Try ${tool.name}` },
    form.nodes, el("div.answers", {}, el("button.primary", {}, "Run"), warning), outcome);
}

$("tool-search").oninput = listTools;
$("to-tools").onclick = () => void (location.hash === "#tools" && refreshTools());
