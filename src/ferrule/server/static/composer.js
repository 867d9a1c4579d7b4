// The message being written, and its files.

const DRAFT_KEY = "ferrule.draft";
// In base64 they then fit the 32 MiB of a request.
const MOST_ATTACHED_MIB = 23;
let attached = [];

const draft = () => ({ text: $("prompt").value, files: attached });

/** What was typed or attached while the message was on its way stays. */
function clearDraft(sent) {
  if ($("prompt").value.startsWith(sent.text)) $("prompt").value = $("prompt").value.slice(sent.text.length);
  showAttached(attached.filter((file) => !sent.files.includes(file)));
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

$("prompt").value = sessionStorage.getItem(DRAFT_KEY) ?? "";
addEventListener("pagehide", () => sessionStorage.setItem(DRAFT_KEY, $("prompt").value));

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
