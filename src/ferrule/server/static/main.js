// Log in, and show the view that the address names.

const THEME_KEY = "ferrule.theme";

function showLogin(message) {
  nextChat();
  localStorage.removeItem(TOKEN_KEY);
  $("choice").close();
  [$("app").hidden, $("login").hidden] = [true, false];
  $("login-error").textContent = message;
  $("token").select();
  $("token").focus();
}

async function logIn(token) {
  if (!token) return showLogin("");
  if (/[^ -~]/.test(token)) return showLogin("A token has only ASCII characters. Copy it again.");
  localStorage.setItem(TOKEN_KEY, token);
  try {
    const offer = await api("agents");
    showOffer(offer);
    $("about").textContent = `${offer.version} · ${offer.mode} mode`;
  } catch (error) {
    $("login").hidden = false;
    if (error.status !== 401) $("login-error").textContent = error.message;
    return;
  }
  [$("app").hidden, $("login").hidden, $("token").value] = [false, true, ""];
  listSessions();
  await route();
}

async function route() {
  const [view, value] = addressed();
  if (view === "token") {
    history.replaceState(null, "", location.pathname);
    return logIn(value);
  }
  if ($("app").hidden) return logIn(localStorage.getItem(TOKEN_KEY));
  [$("tools").hidden, $("chat").hidden] = [view !== "tools", view === "tools"];
  showProblem("");
  showMenu(false);
  markCurrentLinks();
  if (view === "tools") {
    nextChat();
    return openTools();
  }
  $("prompt").focus();
  await openChat(value);
}

function showMenu(isOpen) {
  $("menu").ariaExpanded = String(isOpen);
  $("app").classList.toggle("has-menu", isOpen);
}

function setTheme(theme) {
  document.documentElement.style.colorScheme = theme ?? "";
}

for (const node of document.querySelectorAll("[data-icon]")) node.prepend(icon(node.dataset.icon));
setTheme(localStorage.getItem(THEME_KEY));

$("theme").onclick = () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (localStorage.getItem(THEME_KEY) ?? system) === "dark" ? "light" : "dark";
  if (theme === system) localStorage.removeItem(THEME_KEY);
  else localStorage.setItem(THEME_KEY, theme);
  setTheme(localStorage.getItem(THEME_KEY));
};
$("login").onsubmit = reporting((event) => {
  event.preventDefault();
  return logIn($("token").value.trim().replace(/^.*#token=/, ""));
});
$("logout").onclick = () => {
  localStorage.removeItem(TOKEN_KEY);
  forgetDrafts();
  location.replace(location.pathname);
};
$("menu").onclick = () => showMenu($("menu").ariaExpanded !== "true");
$("side").onclick = ({ target }) => {
  if (target.closest("a")) showMenu(false);
};
$("skip").onclick = () => $($("chat").hidden ? "tool-search" : "prompt").focus();
$("dismiss").onclick = () => showProblem("");
addEventListener("keydown", ({ key }) => {
  if (key !== "Escape" || $("menu").ariaExpanded !== "true") return;
  showMenu(false);
  $("menu").focus();
});
addEventListener("unauthorized", () => showLogin("The server did not accept that token."));
addEventListener("hashchange", reporting(route));
addEventListener("focus", () => {
  if ($("app").hidden) return;
  listSessions();
  if ($("chat").hidden) refreshTools();
  else listChanges(chat);
});
reporting(route)();
setTimeout(watchSessions, LOOK_EVERY_MS);
