// The view keeps to the end until the user scrolls up.

let keepsToEnd = true, lastScrollTop = 0;

function scrollToEnd() {
  keepsToEnd = true;
  $("scroller").scrollTop = $("scroller").scrollHeight;
}

$("scroller").onscroll = ({ target: { scrollTop, scrollHeight, clientHeight } }) => {
  keepsToEnd = scrollHeight - scrollTop - clientHeight < 24 || (keepsToEnd && scrollTop >= lastScrollTop);
  lastScrollTop = scrollTop;
};
$("transcript").onclick = ({ target }) => {
  if (target.closest("summary, .changes") && chat.run?.status !== "running") keepsToEnd = false;
};
const resizes = new ResizeObserver(() => keepsToEnd && scrollToEnd());
for (const id of ["transcript", "scroller"]) resizes.observe($(id));
