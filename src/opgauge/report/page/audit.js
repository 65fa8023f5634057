// An audit: its first faulty node, its findings by their effect, and the model's nodes in order.

const FIRST_NODES = 12;

const isAudited = (row) => row.details.place != null;
const nodeButton = (row, ...content) =>
  h("button.more", { onclick: () => explore({ method: row.key }), "data-focus": `node ${row.key}` }, content);

function auditCard({ title, effect, ids }, byId) {
  const own = ids.map((id) => byId.get(id)).filter(Boolean);
  if (!own.length) return null;
  const [first] = own;
  const { causes = [], profile, op, message } = first.details;
  return h(
    `button.card.${first.verdict}`,
    { onclick: () => explore({ method: first.key }), "data-focus": `audit ${first.key}` },
    h(
      "span.words",
      h("span.title", sign(first.verdict), h("b", title)),
      h("span.ops", `${plural(own.length, "node")} of ${op}`),
      effect && h("span.trigger", `It ${effect}.`),
      h("span.text", causes.length ? causes.map(({ text }) => `It ${text}. `) : message && sentence(message)),
      h("span.who", h("span", someOf(own.map((row) => row.method), 1)), first.tags.includes("known") && badge("known")),
    ),
    h("span.side", h("span.kind", first.verdict), profile && cells(profile, false)),
  );
}

// A mark for each node. The table below has the same for the keyboard.
function strip(own) {
  const mark = (row) =>
    h(`i.${row.verdict}`, {
      title: `${row.details.place}. ${row.method} (${row.details.op}): ${row.verdict}`,
      onclick: () => explore({ method: row.key }),
    });
  return h(".panel.strip", { "aria-hidden": true }, own.map(mark));
}

function nodeTable(audit, own) {
  // The short form starts just before the first node that is wrong.
  const start = Math.max(0, Math.min(own.findIndex((row) => row.id === audit.first) - 2, own.length - FIRST_NODES));
  const [shown, more] = abridge("nodes", own, FIRST_NODES, `Show all ${count(own.length)} in order`);
  const line = (row) => [
    h("span.node-name", h("span.quiet", count(row.details.place)), sign(row.verdict), nodeButton(row, row.method)),
    h("span.prose", row.details.op),
    h("span.prose", row.verdict === "pass" ? "pass" : row.topics.map((topic) => topic.title).join(", ")),
    largestError(row) || "·",
  ];
  const lines = (shown.length < own.length ? own.slice(start, start + FIRST_NODES) : own).map(line);
  return [h(".panel.listing.scroll.nodes", table(["Node", "Op", "Verdict", "Largest error"], lines)), more];
}

function drawAudit(audit, some) {
  const own = some.filter((row) => isAudited(row) && row.engine.name === audit.engine && row.package.name === audit.package);
  own.sort((a, b) => a.details.place - b.details.place);
  const byId = new Map(own.map((row) => [row.id, row]));
  const first = byId.get(audit.first);
  const gaps = audit.gaps.map(([op, reason, nodes]) => [h("span.prose", `${op}: ${reason}`), count(nodes)]);
  return h(
    ".audit",
    heading(`${audit.file} on ${audit.engine}`, hint(audit.coverage)),
    first &&
      h("p.callout.fail", "First faulty node: ", nodeButton(first, h("b", first.method)), ` (${first.details.op}): ${audit.lead}`),
    audit.findings.length > 0 && h(".cards", audit.findings.map((finding) => auditCard(finding, byId))),
    own.length ? [strip(own), nodeTable(audit, own)] : nothingMatches(),
    gaps.length > 0 && h(".panel.listing", table(["Not judged", "Nodes"], gaps)),
    audit.notes.map((note) => h("p.quiet", note)),
  );
}

section({
  id: "nodes",
  title: "Nodes",
  present: report.audits.length > 0,
  draw: (some) => report.audits.map((audit) => drawAudit(audit, some)),
});
