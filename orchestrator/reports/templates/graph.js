// The dependency graph. A small one comes drawn; a big one is a tile for each build, level by level.

const NAMED_TILES = 400;
const SMALL_TILES = 4000;

function markDrawing(drawing, isShown, isTracing) {
  for (const box of drawing.querySelectorAll(".box")) {
    const build = builds[box.dataset.build];
    box.classList.toggle("dim", !isShown(build));
    box.classList.toggle("selected", build === view.selected);
  }
  for (const edge of drawing.querySelectorAll("path")) {
    const shown = isShown(builds[edge.dataset.from]) && isShown(builds[edge.dataset.to]);
    edge.classList.toggle("dim", !shown);
    edge.classList.toggle("traced", shown && isTracing);
  }
}

function drawTiles(parent, shown, isTracing) {
  const named = shown.length <= NAMED_TILES;
  const levels = [];
  for (const build of shown) (levels[build.level] ??= []).push(build);
  const tile = (build) =>
    h("span", {
      class: classes("tile", build.state, build.critical && "critical", build === view.selected && "selected"),
      "data-build": build.id,
    }, named && build.name);
  const urgentFirst = (a, b) => !a.critical - !b.critical || URGENCY.indexOf(a.state) - URGENCY.indexOf(b.state);
  const row = (level, depth) =>
    h("div", { class: "level" }, h("small", {}, String(depth)), h("div", {}, level.sort(urgentFirst).map(tile)));
  const what = isTracing ? `${view.selected.name}, all that it needs and all that needs it` : "One tile for each build";
  const hint = named ? "" : ` Search, filter or select to get down to ${NAMED_TILES}, and they show their names.`;
  const caption = shown.length ? `${what}, by depth in the graph.${hint}` : "No build matches.";
  parent.classList.toggle("named", named);
  parent.classList.toggle("small", shown.length >= SMALL_TILES);
  parent.replaceChildren(h("div", {}, h("p", { class: "empty" }, caption), levels.map(row)));
}

function drawGraph() {
  const { selected } = view;
  for (const figure of document.querySelectorAll("figure")) {
    const { target } = figure.dataset;
    figure.hidden = Boolean(view.target) && view.target !== target;
    const isTracing = selected?.target === target;
    const shown = isTracing
      ? new Set([...reachable(selected, "needs"), ...reachable(selected, "neededBy")])
      : view.matching;
    const tiles = figure.querySelector(".tiles");
    if (tiles) drawTiles(tiles, [...shown].filter((build) => build.target === target), isTracing);
    else markDrawing(figure, (build) => shown.has(build), isTracing);
  }
}
