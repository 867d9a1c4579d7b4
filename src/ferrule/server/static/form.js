// A form made from a JSON Schema. What has no control of its own is typed as JSON.

/** `read()` gives the arguments. An empty optional field is left out, so the tool's default holds. */
function schemaForm(root) {
  const { properties = {}, required = [], additionalProperties } = root;
  const fields = Object.entries(properties).map(([name, schema], index) =>
    schemaField(name, plainSchema(schema, root), required.includes(name), `field-${index}`));
  const isFree = additionalProperties || root.oneOf || root.anyOf || root.allOf || root.$ref;
  const more = isFree && schemaField("Other arguments", { type: "object" }, false, "field-more");
  return {
    nodes: [...fields.map((field) => field.node), more?.node],
    read: () => ({ ...(more && more.read()), ...Object.fromEntries(fields.map((field) => [field.name, field.read()])) }),
  };
}

/** Follows a reference, and takes "X or null" for X. `options` are the branches of its anyOf or oneOf. */
function plainSchema(schema, root, depth = 0) {
  const { $ref, anyOf, oneOf, ...own } = Object(schema);
  const options = (anyOf ?? oneOf ?? []).filter((one) => one.type !== "null");
  const inner = $ref?.startsWith("#/") ? $ref.split("/").slice(1).reduce((node, key) => node?.[key], root)
    : options.length === 1 && options[0].const === undefined && options[0];
  if (inner && depth < DEEPEST) return { ...plainSchema(inner, root, depth + 1), ...own };
  const types = [own.type].flat().filter((type) => type !== "null");
  return { ...own, options, type: types.length === 1 ? types[0] : undefined };
}

function schemaField(name, schema, isRequired, id) {
  const [control, parse, kind] = controlFor(schema);
  const fallback = schema.default == null ? "" : written(schema.default);
  // An empty text is a value too, so the tool judges it.
  const isText = parse === String;
  Object.assign(control, { id, required: isRequired && !isText });
  control.setAttribute("aria-describedby", `${id}-hint`);
  control.ariaRequired = String(isRequired);
  if (control.options) control.options[0].text = fallback && `Default: ${fallback}`;
  else control.placeholder = fallback;
  const read = () => (control.value || (isRequired && isText) ? parse(control.value) : undefined);
  control.oninput = () => {
    try {
      read();
      control.setCustomValidity("");
    } catch {
      control.setCustomValidity(`Write ${name} as JSON, such as ["a", "b"] or {"key": 1}.`);
    }
  };
  const node = el("div.field", {},
    el("div", {}, el("label", { for: id }, name), el("span.hint", {}, kind, isRequired && " · required")),
    control, el("p.hint", { id: `${id}-hint` }, schema.description));
  return { name, node, read };
}

/** The control, what turns its text into a value, and the kind of value in a word. */
function controlFor({ type, enum: listed, minimum, maximum }) {
  const values = listed ?? (type === "boolean" && [true, false]);
  if (values) {
    const options = values.map((value, index) => new Option(written(value), index));
    return [el("select", {}, new Option("", ""), options), (index) => values[index], type ?? "choice"];
  }
  if (type === "integer" || type === "number") {
    const input = el("input", { type: "number", step: type === "integer" ? 1 : "any", min: minimum, max: maximum });
    return [input, (text) => (/^-?[1-9]\d*$/.test(text) ? parseJson(text) : Number(text)), type];
  }
  const area = el("textarea", { rows: 1, spellcheck: "false" });
  return type === "string" ? [area, String, type] : [area, parseJson, type ? `${type}, as JSON` : "JSON"];
}
