// Pick the agent, the model and the tools of the next run.

/** Empty means the operator's. `tools` is null for all of them. */
const choice = { agent: "", model: "", tools: null };
const nextToolTicks = latestOnly();
let isAgentPicked = false;
let offered = { agents: [], models: [] };

function showOffer(offer) {
  offered = offer;
  const prefixes = offer.providers.map((name) => `${name}:`);
  fill($("agent"), offer.agents.map(({ name }) => new Option(name)));
  fill($("models"), [...offer.models, ...prefixes].map((name) => new Option(name)));
  $("model-hint").textContent = prefixes.length ? `Or any model of: ${prefixes.map((one) => `${one}MODEL`).join(", ")}` : "";
  setChoice({});
}

function setChoice(changes) {
  Object.assign(choice, changes);
  const agent = offered.agents.find(({ name }) => name === choice.agent) ?? offered.agents[0];
  const model = choice.model || (agent === offered.agents[0] && offered.models[0]);
  $("agent").value = agent.name;
  $("agent-hint").textContent = agent.description;
  if ($("model").value.trim() !== choice.model) $("model").value = choice.model;
  const tools = choice.tools ? counted(choice.tools.length, "tool") : "all tools";
  $("chosen").textContent = [agent.name, model, tools].filter(Boolean).join(" · ");
  $("all-tools").checked = !choice.tools;
  $("all-tools").indeterminate = choice.tools?.length > 0;
}

/** Naming an agent moves a session out from under the flags that it ran with, so only the user does that. */
const chosenFields = (isNew) => ({ ...choice, agent: isNew || isAgentPicked ? $("agent").value : undefined });

async function fetchTools(signal) {
  return (await api(`tools?agent=${encodeURIComponent($("agent").value)}`, { signal })).tools;
}

async function showToolTicks() {
  $("ticks").replaceChildren();
  const tools = (await fetchTools(nextToolTicks())).filter((tool) => tool.available);
  fill($("ticks"), tools.map(({ name, description }) => el("label.tick", { title: description },
    el("input", { type: "checkbox", value: name, checked: choice.tools?.includes(name) ?? true }), name)));
}

$("choose").onclick = reporting(() => {
  $("choice").showModal();
  return showToolTicks();
});
$("agent").onchange = reporting(() => {
  isAgentPicked = true;
  setChoice({ agent: $("agent").value, tools: null });
  return showToolTicks();
});
$("choice").onsubmit = () => void (isAgentPicked = true);
$("model").oninput = () => setChoice({ model: $("model").value.trim() });
$("all-tools").onchange = ({ target }) => {
  for (const box of $("ticks").querySelectorAll("input")) box.checked = target.checked;
  setChoice({ tools: target.checked ? null : [] });
};
$("ticks").onchange = () => {
  const boxes = [...$("ticks").querySelectorAll("input")], ticked = boxes.filter((box) => box.checked);
  setChoice({ tools: ticked.length === boxes.length ? null : ticked.map((box) => box.value) });
};
