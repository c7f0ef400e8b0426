// The failures, grouped by cause, and the table of builds.

function failureMember(build) {
  const where = build.last && `attempt ${build.last.number} on ${build.host}, after ${build.last.took}`;
  const facts = [where, build.note].filter(Boolean).join(" · ");
  return h("li", {}, link(build), targetTag(build), triageTag(build), h("small", {}, facts));
}

function failureCard({ members, failure }) {
  const { last } = members[0];
  return h("article", { class: "card failure" },
    h("h3", {}, last?.diagnosis?.summary ?? "The build failed with no diagnosis"),
    h("div", { class: "tags" },
      h("span", { class: "pill failed" }, `${number(failure.builds.length)} failed`),
      failure.blocks && h("span", { class: "pill blocked" }, `blocks ${number(failure.blocks)}`),
      diagnosisTags(last?.diagnosis)),
    paged(h("ul", { class: "members" }), members, failureMember, 5),
    evidence(last));
}

function drawFailures() {
  const isMatching = (build) => view.matching.has(build);
  const cards = data.failures
    .map((failure) => ({ failure, members: failure.builds.map((id) => builds[id]).filter(isMatching) }))
    .filter((card) => card.members.length);
  paged(byId("causes"), cards, failureCard, 5);
  if (!cards.length) byId("causes").append(h("p", { class: "empty" }, "No failed build matches."));
}

const URGENCY = ["failed", "running", "canceled", "blocked", "waiting", "succeeded"];
const collator = new Intl.Collator("en", { numeric: true });
const order = { key: "state", sign: 1 };

function compare(a, b) {
  const [ours, theirs] = [a[order.key], b[order.key]];
  if (order.key === "state") return URGENCY.indexOf(ours) - URGENCY.indexOf(theirs);
  return typeof ours === "number" ? ours - theirs : collator.compare(ours, theirs);
}

const tableRow = (build) =>
  h("tr", {},
    h("td", {}, link(build), " ", targetTag(build)),
    h("td", {}, pill(build.state)),
    h("td", {}, build.host),
    h("td", {}, build.tries && String(build.tries)),
    h("td", {}, build.last?.took && duration(build.seconds)),
    h("td", {}, build.critical && tag("critical path", { class: "tag critical" }), " ", build.remark));

function drawTable() {
  const rows = [...view.matching].sort((a, b) => order.sign * compare(a, b));
  paged(byId("rows"), rows, tableRow, 150, byId("more-rows"));
  const all = counted(builds.length, "build");
  byId("matches").textContent = rows.length < builds.length ? `${number(rows.length)} of ${all} match` : all;
  for (const heading of document.querySelectorAll("th")) {
    heading.ariaSort = heading.dataset.key !== order.key ? null : order.sign > 0 ? "ascending" : "descending";
  }
}

function sortBy(key) {
  const first = key === "seconds" || key === "tries" ? -1 : 1;
  Object.assign(order, { key, sign: key === order.key ? -order.sign : first });
  drawTable();
}
