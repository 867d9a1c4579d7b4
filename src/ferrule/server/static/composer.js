// The message being written, and its files.

const DRAFTS_KEY = "ferrule.drafts";
// In base64 they then fit the 32 MiB of a request.
const MOST_ATTACHED_MIB = 23;
const NO_DRAFT = { text: "", files: [] };
/** Those of the sessions that are not open, by name. A new chat's name is empty. */
const drafts = new Map(JSON.parse(sessionStorage.getItem(DRAFTS_KEY)));
let draftName = null, attached = [];

const draft = () => ({ text: $("prompt").value, files: attached });

function showDraft({ text, files } = NO_DRAFT) {
  if ($("prompt").value !== text) $("prompt").value = text;
  showAttached(files);
}

function openDraft(name) {
  if (draftName !== null) drafts.set(draftName, draft());
  showDraft(drafts.get((draftName = name)));
  drafts.delete(name);
}

/** The open draft becomes that of another session, and is added to what that one has. */
function moveDraft(name) {
  const both = [drafts.get(name) ?? NO_DRAFT, draft()];
  showDraft({ text: both.map((one) => one.text).filter(Boolean).join("\n"), files: both.flatMap((one) => one.files) });
  drafts.delete((draftName = name));
}

/** What was typed or attached while the message was on its way stays. */
function clearDraft(name, sent) {
  const { text, files } = name === draftName ? draft() : drafts.get(name) ?? NO_DRAFT;
  const rest = { text: text.startsWith(sent.text) ? text.slice(sent.text.length) : text, files: files.filter((file) => !sent.files.includes(file)) };
  if (name === draftName) showDraft(rest);
  else drafts.set(name, rest);
}

function forgetDrafts() {
  drafts.clear();
  showDraft();
}

function showAttached(files) {
  attached = files;
  fill($("attached"), files.map((file) => {
    const onclick = () => {
      showAttached(attached.filter((other) => other !== file));
      $("prompt").focus();
    };
    const remove = el("button.quiet", { type: "button", "aria-label": `Remove ${file.name}`, onclick }, icon("cross"));
    return el("li", {}, RASTER.test(file.media_type) && fileView(file), el("span", {}, file.name), remove);
  }));
}

const attach = reporting(async (files) => {
  for (const file of files) {
    const bytes = attached.reduce((sum, one) => sum + one.data.length * 0.75, file.size);
    if (bytes > MOST_ATTACHED_MIB * 2 ** 20) {
      throw new Error(`${file.name} does not fit: one message takes ${MOST_ATTACHED_MIB} MiB of files.`);
    }
    const read = await readFile(file);
    showAttached([...attached, read]);
  }
});

// Files are too large for the browser's storage.
addEventListener("pagehide", () => {
  const written = [...drafts, [draftName, draft()]].filter(([, { text }]) => text);
  sessionStorage.setItem(DRAFTS_KEY, JSON.stringify(written.map(([name, { text }]) => [name, { text, files: [] }])));
});

$("prompt").onkeydown = (event) => {
  if (!isEnter(event)) return;
  event.preventDefault();
  $("composer").requestSubmit();
};
$("prompt").onpaste = (event) => {
  // Office programs put a picture of the copied text beside the text.
  if (!event.clipboardData.files.length || event.clipboardData.types.includes("text/rtf")) return;
  event.preventDefault();
  attach([...event.clipboardData.files]);
};
$("attach").onclick = () => $("picker").click();
$("picker").onchange = ({ target }) => {
  attach([...target.files]);
  target.value = "";
};
for (const type of ["dragover", "dragleave", "drop"]) {
  $("chat").addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    $("composer").classList.toggle("target", type === "dragover");
    if (type === "drop") attach([...event.dataTransfer.files]);
  });
}
