// Ties the controls to the views.

function searchText(build) {
  const ofAttempt = ({ where, diagnosis: found, excerpt }) =>
    [where, found?.category, found?.summary, found?.failure_lines, found?.failure_captures, excerpt?.text];
  const parts = [build.name, build.target, build.state, build.triage, build.note, build.critical && "critical path"];
  return [parts, build.attempts.map(ofAttempt)].flat(3).filter(Boolean).join("\n").toLowerCase();
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const states = [...document.querySelectorAll('.chip[aria-pressed="true"]')].map((chip) => chip.dataset.state);
  view.target = byId("target").value;
  view.matching = new Set(builds.filter((build) =>
    (!states.length || states.includes(build.state)) &&
    (!view.target || build.target === view.target) &&
    words.every((word) => (build.text ??= searchText(build)).includes(word))));
  drawFailures();
  drawTimeline();
  drawGraph();
  drawTable();
}

let opener = null;

function select(build) {
  const panel = byId("details");
  const hadFocus = panel.contains(document.activeElement);
  if (!hadFocus) opener = document.activeElement;
  view.selected = build;
  panel.hidden = !build;
  byId("tip").hidden = true;
  document.body.classList.toggle("inspecting", Boolean(build));
  drawTimeline();
  drawGraph();
  if (build) {
    drawDetails(build, () => select(null));
    panel.scrollTop = 0;
    panel.focus();
  } else if (hadFocus) opener?.focus({ preventScroll: true });
  // Last, since a page shown in a sandbox may not change its address.
  history.replaceState(null, "", location.href.split("#")[0] + (build ? address(build) : ""));
}

function followAddress() {
  const build = location.hash.startsWith("#build=") && builds.find((each) => address(each) === location.hash);
  if (build) select(build);
}

function showTip({ target, clientX, clientY }) {
  const tip = byId("tip");
  const shape = target.closest(".bar[data-build], .tile");
  tip.hidden = !shape;
  if (!shape) return;
  const build = builds[shape.dataset.build];
  const attempt = build.attempts.find((each) => String(each.number) === shape.dataset.attempt);
  const what = attempt ? `Attempt ${attempt.number}: ${attempt.outcome}, ${attempt.took}` : build.state;
  const queue = shape.matches(".queued") && "In the queue";
  tip.textContent = [build.name, queue || what, (attempt ?? build.last)?.diagnosis?.summary].filter(Boolean).join("\n");
  tip.style.left = `${Math.max(0, Math.min(clientX + 12, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${Math.min(clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
}

function soon(action) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, builds.length > 3000 ? 250 : 30);
  };
}

document.addEventListener("click", (event) => {
  const part = event.target.closest("[data-build], .chip, th");
  if (!part || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (part.dataset.build) select(builds[part.dataset.build]);
  else if (part.dataset.key) sortBy(part.dataset.key);
  else {
    part.setAttribute("aria-pressed", part.getAttribute("aria-pressed") !== "true");
    filter();
  }
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && view.selected) select(null);
  else if (event.key === "/" && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").select();
  }
});
document.addEventListener("pointermove", showTip);
byId("search").addEventListener("input", soon(filter));
byId("target").addEventListener("change", filter);
byId("zoom-in").addEventListener("click", () => zoomBy(2));
byId("zoom-out").addEventListener("click", () => zoomBy(0.5));
byId("theme").addEventListener("click", () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
});
addEventListener("resize", soon(drawTimeline));
addEventListener("hashchange", followAddress);

filter();
followAddress();
