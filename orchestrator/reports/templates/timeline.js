// The attempts on each host, along one axis of time.

const TICKS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 21600, 43200, 86400, 604800];
const LARGEST_ZOOM = 64;
const BARS_AT_ONCE = 4000;
let zoom = 1;

function drawBar([id, attempt, lane, start, length, queued, outcome], scale, pitch) {
  const build = builds[id];
  const height = pitch > 8 ? pitch - 3 : pitch * 0.8;
  const y = 3 + lane * pitch;
  const rectangle = (from, seconds, ...names) =>
    svg("rect", {
      class: classes("bar", ...names), x: from * scale, y, width: Math.max(seconds * scale - 1, 1), height,
      rx: pitch > 8 ? 3 : 0, "data-build": id, "data-attempt": attempt,
    });
  const letters = Math.floor(((length - queued) * scale - 10) / 6.6);
  const label = build.name.length <= letters ? build.name : build.name.split("/")[0];
  return [
    queued * scale > 1 && rectangle(start, queued, "queued"),
    rectangle(start + queued, length - queued, outcome, build.critical && "critical", build === view.selected && "selected"),
    pitch >= 18 && letters >= Math.min(label.length, 5) &&
      svg("text", { class: outcome, x: (start + queued) * scale + 5, y: y + height / 2 + 4 },
        label.length <= letters ? label : `${label.slice(0, letters - 1)}…`),
  ];
}

// Thousands of plain bars are one shape: far quicker to draw, and too thin to point at anyway.
function drawCrowd(bars, scale, pitch) {
  const outline = ([, , lane, start, length, queued]) => {
    const width = Math.max((length - queued) * scale - 1, 0.5);
    return `M${(start + queued) * scale} ${3 + lane * pitch}h${width}v${pitch * 0.8}h${-width}z`;
  };
  return svg("path", { class: "bar succeeded", "pointer-events": "none", d: bars.map(outline).join("") });
}

function drawTimeline() {
  const { length, pauses, hosts } = data.timeline;
  const parent = byId("lanes");
  const width = Math.max(parent.parentElement.clientWidth - 40, 520) * zoom;
  const scale = width / length;
  const step = TICKS.find((seconds) => seconds * scale >= 80) ?? length;
  const ticks = Array.from({ length: Math.ceil(length / step) }, (_, index) => index * step);
  const label = (at, text, name) => h("span", { class: name, style: `left: ${Math.min(at * scale, width - 60)}px` }, text);
  const line = (at, name) => svg("line", { class: name, x1: at * scale, x2: at * scale, y2: "100%" });
  const isMatching = ([id]) => view.matching.has(builds[id]);
  const isCrowded = Object.values(hosts).flat().filter(isMatching).length > BARS_AT_ONCE;
  const standsOut = (bar) =>
    !isCrowded || bar[6] !== "succeeded" || builds[bar[0]].critical || builds[bar[0]] === view.selected;

  const drawHost = ([host, all]) => {
    const bars = all.filter(isMatching).sort(([a], [b]) => !builds[b].critical - !builds[a].critical);
    const lanes = all.reduce((most, bar) => Math.max(most, bar[2] + 1), 1);
    const pitch = Math.max(1, Math.min(22, (Math.min(zoom, 4) * 360) / lanes));
    return bars.length ? [
      h("div", { class: "host" }, host, " ",
        h("small", {}, `${counted(all.length, "attempt")}, up to ${number(lanes)} at once`)),
      svg("svg", { height: lanes * pitch + 4 },
        ticks.map((at) => line(at)),
        isCrowded && drawCrowd(bars.filter((bar) => !standsOut(bar)), scale, pitch),
        bars.filter(standsOut).map((bar) => drawBar(bar, scale, pitch)),
        pauses.map(([at]) => line(at, "pause"))),
    ] : [];
  };
  const rows = Object.entries(hosts).flatMap(drawHost);
  const axis = h("div", { class: "axis" },
    ticks.filter((at) => at * scale < width - 60).map((at) => label(at, duration(at).replace(/00[ms]$/, ""))),
    pauses.map(([at, pause]) => label(at, `${pause} idle`, "pause")));
  parent.style.width = `${width + 40}px`;
  parent.replaceChildren(axis, ...(rows.length ? rows : [h("p", { class: "empty" }, "No attempt matches.")]));
  byId("zoom-out").disabled = zoom === 1;
  byId("zoom-in").disabled = zoom === LARGEST_ZOOM;
}

function zoomBy(factor) {
  const scroller = byId("lanes").parentElement;
  const half = scroller.clientWidth / 2;
  const middle = scroller.scrollLeft + half;
  zoom *= factor;
  drawTimeline();
  scroller.scrollLeft = middle * factor - half;
}
