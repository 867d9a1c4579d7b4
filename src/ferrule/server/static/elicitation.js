// A running tool's question, as a small form. The server has the last word on whether an answer fits.

/** `send(body)` delivers the answer, and throws if it is refused. */
function elicitationPanel({ key, name, source, message, schema, url }, send) {
  const { properties = {}, required = [] } = (url == null && schema) || {};
  const fields = Object.entries(properties).map(([field, given], index) =>
    askedField(field, plainSchema(given, schema), required.includes(field), `asked-${key}-${index}`, schema));
  const address = url != null && webAddress(url);
  const faults = el("p.error", { role: "alert", hidden: true });
  const say = async (answer) => {
    panel.disabled = true;
    try {
      await send({ key, answer });
    } catch (error) {
      Object.assign(faults, { hidden: false, textContent: unhidden(error.message) });
      faults.scrollIntoView({ block: "nearest" });
    } finally {
      panel.disabled = false;
    }
  };
  const onsubmit = (event) => {
    event.preventDefault();
    say(Object.fromEntries(fields.map((field) => [field.name, field.read()])));
  };
  const who = unhidden(source ? `${source}, through ${name},` : name);
  const panel = el("fieldset.approval", { tabindex: -1, "aria-label": `Question of ${name}` },
    el("p", {}, el("strong", {}, `${who} asks:`)),
    el("p.asked", {}, unhidden(message)),
    url != null && el("p.asked.name", {}, unhidden(url)),
    address && el("p", {},
      el("a", { href: address.href, target: "_blank", rel: "noopener noreferrer" }, `Open this page on ${address.host}`)),
    url != null && !address && el("p.error", {}, "That is not an http or https address, so do not open it."),
    el("form", { onsubmit }, fields.map((field) => field.node), faults,
      el("div.answers", {},
        (url == null || address) && el("button.primary", {}, fields.length ? "Answer" : address ? "Go on" : "Accept"),
        el("button", { type: "button", onclick: () => say(null) }, "Decline"))));
  return panel;
}

function webAddress(url) {
  return /^https?:\/\/\S+$/i.test(url) && URL.canParse(url) && new URL(url);
}

/** `read()` gives undefined for a field that is left out. */
function askedField(name, schema, isRequired, id, root) {
  const isMultiple = schema.type === "array";
  const choices = schema.type === "boolean" ? [[true, "Yes"], [false, "No"]]
    : choicesOf(isMultiple ? plainSchema(schema.items, root) : schema);
  const [control, read] = !choices.length ? typedControl(schema, isRequired)
    : (isMultiple ? boxesControl : listControl)(choices, schema.default, isRequired);
  control.id = id;
  control.setAttribute("aria-labelledby", `${id}-label`);
  control.setAttribute("aria-describedby", `${id}-hint`);
  const node = el("div.field", {},
    el("div", {}, el("label", { for: id, id: `${id}-label` }, written(schema.title || name)), isRequired && el("span.hint", {}, "required")),
    control, el("p.hint", { id: `${id}-hint` }, schema.description && written(schema.description)));
  return { name, node, read };
}

/** Each value with its title, in any of MCP's ways to list them. */
function choicesOf({ enum: values, enumNames, options = [] }) {
  if (values) return values.map((value, index) => [value, written(enumNames?.[index] ?? value)]);
  return options.filter((one) => one.const !== undefined).map((one) => [one.const, written(one.title ?? one.const)]);
}

function listControl(choices, fallback, required) {
  const options = choices.map(([value, title], index) => new Option(title, index, false, value === fallback));
  const list = el("select", { required }, new Option("", ""), options);
  return [list, () => choices[list.value]?.[0]];
}

function boxesControl(choices, fallback, isRequired) {
  const boxes = choices.map(([value]) => el("input", { type: "checkbox", checked: [fallback].flat().includes(value) }));
  const read = () => {
    const values = choices.filter((_, index) => boxes[index].checked).map(([value]) => value);
    return values.length || isRequired || fallback ? values : undefined;
  };
  return [el("div.answers", { role: "group" }, boxes.map((box, index) => el("label", {}, box, choices[index][1]))), read];
}

function typedControl(schema, required) {
  const [control, parse] = schema.type === "string"
    ? [el("input", { type: { email: "email", uri: "url", date: "date" }[schema.format], autocomplete: "off" }), String]
    : controlFor(schema);
  Object.assign(control, { required, value: schema.default == null ? "" : written(schema.default) });
  if (schema.format === "date-time") control.placeholder = "2030-12-31T18:00:00Z";
  const read = () => {
    try {
      return control.value ? parse(control.value) : undefined;
    } catch {
      return control.value; // the server says what is wrong with it
    }
  };
  return [control, read];
}
