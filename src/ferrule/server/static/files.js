// Files as the API carries them: {name, media_type, data (base64)}.

const RASTER = /^image\/(png|jpeg|gif|webp|avif|bmp)$/i;

function fileList(files) {
  return files?.length > 0 && el("div.files", {}, files.map(fileView));
}

function fileView(file) {
  if (RASTER.test(file.media_type)) {
    return el("img", { src: `data:${file.media_type};base64,${file.data}`, alt: file.name || "Picture" });
  }
  return el("button", { type: "button", title: "Download", onclick: () => download(file) }, icon("clip"), file.name || file.media_type);
}

function download(file) {
  const bytes = Uint8Array.from(atob(file.data), (character) => character.charCodeAt(0));
  // Under its own type, an SVG or HTML file could be opened with this page's origin, and read the token.
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  el("a", { href, download: file.name || "file" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function readFile(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(new Error(`${file.name} could not be read. If it is a folder, attach its files.`));
    reader.onload = () => {
      const data = file.size ? reader.result.slice(reader.result.lastIndexOf(",") + 1) : "";
      resolve({ name: file.name, media_type: file.type || "application/octet-stream", data });
    };
    reader.readAsDataURL(file);
  });
}
