// The report's data, what the reader has chosen, and the parts that every view is made of.
// Text only ever enters the page as text nodes and attribute values.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const builds = data.builds.map((build, id) => ({
  id, needs: [], attempts: [], neededBy: [], note: "", seconds: 0, ...build,
}));
for (const build of builds) {
  build.last = build.attempts.at(-1);
  build.host = build.last?.where ?? "";
  build.tries = build.attempts.length;
  build.remark = (build.state === "failed" && build.last?.diagnosis?.summary) || build.note;
  build.level = build.needs.reduce((level, id) => Math.max(level, (builds[id].level ?? 0) + 1), 1);
  for (const id of build.needs) builds[id].neededBy.push(build.id);
}
const severalTargets = builds.some((build) => build.target !== builds[0].target);

const view = { matching: new Set(builds), target: "", selected: null };

function fillIn(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child) element.append(child);
  return element;
}
const h = (tag, attributes, ...children) => fillIn(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fillIn(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const classes = (...names) => names.filter(Boolean).join(" ");

const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
function duration(seconds) {
  const whole = Math.round(seconds);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const two = (value) => String(value).padStart(2, "0");
  return hours ? `${hours}h${two(minutes)}m` : minutes ? `${minutes}m${two(whole % 60)}s` : `${whole}s`;
}

const address = (build) => `#build=${encodeURIComponent(`${build.target}:${build.name}`)}`;
const link = (build) => h("a", { href: address(build), "data-build": build.id }, build.name);
const pill = (state) => h("span", { class: `pill ${state}` }, state);
const tag = (text, attributes = {}) => h("span", { class: "tag", ...attributes }, text);
const targetTag = (build) => severalTargets && tag(build.target);
const triageTag = (build) => build.triage && tag(build.triage, { title: data.triage[build.triage] });

// Long lists come a page at a time, which is what keeps 20,000 builds quick.
function paged(parent, items, draw, size, footer = parent) {
  let shown = 0;
  const more = h("button", { class: "more", click: () => show(Math.max(size, 50)).querySelector("a")?.focus() });
  function show(count) {
    const page = items.slice(shown, (shown += count)).map(draw);
    parent.append(...page);
    more.textContent = `Show more (${number(items.length - shown)} left)`;
    if (shown < items.length) footer.append(more);
    else more.remove();
    return page[0];
  }
  footer.replaceChildren();
  parent.replaceChildren();
  show(size);
  return parent;
}

function reachable(build, direction) {
  const found = new Set([build]);
  for (const each of found) for (const id of each[direction]) found.add(builds[id]);
  return found;
}
