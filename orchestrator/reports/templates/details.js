// Why an attempt failed, and the panel with all that is known about one build.

function folded(title, draw) {
  const details = h("details", {}, h("summary", {}, title));
  details.addEventListener("toggle", () => details.append(draw()), { once: true });
  return details;
}

function logLines({ text, first, decisive }) {
  const lines = text.split("\n");
  const draw = (line, index) =>
    h("span", { "data-line": first + index, class: first + index === decisive ? "failed" : undefined }, line);
  return h("pre", { class: "log", style: `--digits: ${String(first + lines.length).length}` }, lines.map(draw));
}

const withCode = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));

function evidence({ diagnosis, excerpt } = {}) {
  const [decisive, ...support] = diagnosis?.failure_lines ?? [];
  const commands = diagnosis?.failure_context ?? [];
  return [
    decisive && h("pre", { class: "lines" }, h("b", {}, decisive), support.map((line) => `\n${line}`)),
    diagnosis?.advice && h("p", {}, h("b", {}, "What to do: "), withCode(diagnosis.advice)),
    commands.length &&
      folded("Commands that led to it", () => h("pre", {}, commands.map((each) => `$ ${each}`).join("\n"))),
    excerpt && folded(`Excerpt of ${excerpt.file}`, () => logLines(excerpt)),
  ];
}

const diagnosisTags = (diagnosis) =>
  diagnosis ? [tag(diagnosis.category), diagnosis.step && tag(`step: ${diagnosis.step}`)] : [];

function attemptDetails(attempt) {
  const granted = [counted(attempt.cores ?? 0, "core"), attempt.memory, attempt.gpus && counted(attempt.gpus, "GPU")];
  const facts = {
    Where: attempt.where,
    Started: `${attempt.started} UTC`,
    Time: attempt.took + (attempt.cpu ? `, with ${attempt.cpu} of CPU` : ""),
    Given: granted.filter(Boolean).join(", "),
    "Peak memory": attempt.peak,
    "Exit status": attempt.exit,
    "Next attempt": attempt.retry,
  };
  const rows = Object.entries(facts).filter(([, value]) => value);
  return h("div", { class: "attempt" },
    h("h3", { class: "tags" }, `Attempt ${attempt.number}`, pill(attempt.outcome), diagnosisTags(attempt.diagnosis)),
    h("dl", {}, rows.map(([name, value]) => [h("dt", {}, name), h("dd", {}, String(value))])),
    attempt.diagnosis && h("p", {}, h("b", {}, attempt.diagnosis.summary)),
    evidence(attempt));
}

function relatives(title, list) {
  const draw = (build) => h("li", {}, pill(build.state), link(build));
  return list.length ? [h("h3", {}, `${title} (${number(list.length)})`), paged(h("ul", { class: "members" }), list, draw, 8)] : [];
}

function drawDetails(build, close) {
  const stopped = (each) => each.state === "failed" || each.state === "canceled";
  const culprits = build.state === "blocked" ? [...reachable(build, "needs")].filter(stopped) : [];
  byId("details").replaceChildren(h("div", {},
    h("button", { class: "close", "aria-label": "Close", title: "Close (Esc)", click: close }, "✕"),
    h("h2", {}, build.name),
    h("div", { class: "tags" },
      pill(build.state), tag(build.target), triageTag(build),
      build.critical && tag("critical path", { class: "tag critical" })),
    build.triage && h("p", {}, `${data.triage[build.triage]}.`),
    build.note && h("p", {}, withCode(build.note)),
    relatives("Blocked by", culprits),
    [...build.attempts].reverse().map(attemptDetails),
    relatives("Needs", build.needs.map((id) => builds[id])),
    relatives("Needed by", build.neededBy.map((id) => builds[id]))));
}
