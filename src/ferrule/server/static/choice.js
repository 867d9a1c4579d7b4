// Pick the agent, the model and the tools of the next run.

const choiceKey = (session) => `ferrule.choice.${session}`;
/** Empty means the operator's. A tool is on if `tools` is null or names it, and `off` does not. */
const NO_CHOICE = { agent: "", model: "", tools: null, off: [] };
/** For the open session. The browser keeps what the user picked, and lays it over what the session last ran with. */
let choice = { ...NO_CHOICE, session: "" };
const nextToolTicks = latestOnly();
let offered = { agents: [], models: [] };

function showOffer(offer) {
  // A server that was started for one agent lists it twice: as the default, and by its own name.
  offered = { ...offer, agents: offer.agents.filter(({ title }, place) => !place || title !== offer.agents[0].title) };
  const prefixes = offer.providers.map((name) => `${name}:`);
  fill($("agent"), offered.agents.map(({ name, title }) => new Option(title, name)));
  fill($("models"), [...offer.models, ...prefixes].map((name) => new Option(name)));
  $("model-hint").textContent = prefixes.length ? `Or any model of: ${prefixes.map((one) => `${one}MODEL`).join(", ")}` : "";
  openChoice(choice.session);
}

const picked = (session) => JSON.parse(localStorage.getItem(choiceKey(session))) ?? {};
const forgetChoice = (session) => localStorage.removeItem(choiceKey(session));
const isOn = ({ tools, off }, name) => (tools?.includes(name) ?? true) && !off.includes(name);
const chosenAgent = () => offered.agents.find(({ name }) => name === choice.agent) ?? offered.agents[0];
const chosenModel = () => choice.model || (chosenAgent() === offered.agents[0] && offered.models[0]);

function openChoice(session, stored = {}) {
  choice = { ...NO_CHOICE, ...stored, ...picked(session), session };
  showChoice();
}

function pick(changes) {
  localStorage.setItem(choiceKey(choice.session), JSON.stringify({ ...picked(choice.session), ...changes }));
  openChoice(choice.session, choice);
}

/** The session now has the rest of the choice. It lists only the tools that are on, which would leave out new ones. */
function keepToolsFor(session, { tools, off }) {
  if (tools || off.length) localStorage.setItem(choiceKey(session), JSON.stringify({ tools, off }));
  else forgetChoice(session);
}

function showChoice() {
  const { model, tools, off } = choice, agent = chosenAgent();
  $("agent").value = agent.name;
  $("agent-hint").textContent = agent.description;
  if ($("model").value.trim() !== model) $("model").value = model;
  const count = tools ? counted(tools.length, "tool") : off.length ? `${counted(off.length, "tool")} off` : "all tools";
  $("chosen").textContent = [agent.title, chosenModel(), count].filter(Boolean).join(" · ");
  $("all-tools").checked = !tools && !off.length;
  $("all-tools").indeterminate = (tools ?? off).length > 0;
}

/** A tool may have come, gone or broken since it was ticked, so the server is asked which there are. */
async function chosenFields(chosen) {
  // Naming an agent moves a session out from under the flags that it ran with, so only the user does that.
  const agent = !chosen.session || picked(chosen.session).agent ? chosenAgent().name : undefined;
  const ready = chosen.tools || chosen.off.length ? (await fetchTools()).filter((tool) => tool.available) : null;
  return { agent, model: chosen.model, tools: ready && ready.map((tool) => tool.name).filter((name) => isOn(chosen, name)) };
}

async function fetchTools(signal) {
  return (await api(`tools?agent=${encodeURIComponent(chosenAgent().name)}`, { signal })).tools;
}

async function showToolTicks() {
  $("ticks").replaceChildren();
  const tools = (await fetchTools(nextToolTicks())).filter((tool) => tool.available);
  fill($("ticks"), tools.map(({ name, description }) => el("label.tick", { title: description },
    el("input", { type: "checkbox", value: name, checked: isOn(choice, name) }), name)));
}

$("choose").onclick = reporting(() => {
  $("choice").showModal();
  return showToolTicks();
});
$("agent").onchange = reporting(() => {
  pick({ agent: $("agent").value, tools: null, off: [] });
  return showToolTicks();
});
$("choice").onsubmit = () => pick({ agent: $("agent").value });
$("choice").onclose = () => showProblem("");
$("model").oninput = () => pick({ model: $("model").value.trim() });
$("all-tools").onchange = ({ target }) => {
  for (const box of $("ticks").querySelectorAll("input")) box.checked = target.checked;
  pick({ tools: target.checked ? null : [], off: [] });
};
$("ticks").onchange = ({ target: { value, checked } }) => {
  const withIt = (names, isIn) => [...names.filter((name) => name !== value), ...(isIn ? [value] : [])];
  if (!$("ticks").querySelector("input:not(:checked)")) pick({ tools: null, off: withIt(choice.off, false) });
  else if (choice.tools) pick({ tools: withIt(choice.tools, checked), off: [] });
  else pick({ tools: null, off: withIt(choice.off, !checked) });
};
addEventListener("storage", ({ key }) => key === choiceKey(choice.session) && openChoice(choice.session, choice));
