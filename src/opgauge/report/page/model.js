// The results, and the view of them, which lives in the address so that it can be linked to.

const report = JSON.parse(byId("index").textContent);

// The worst first. Each has a sign of its own, so that colour is never the only difference.
const SIGNS = { fail: "✕", error: "!", differs: "≈", inconclusive: "?", unsupported: "⊘", pass: "✓" };
const VERDICTS = Object.keys(SIGNS);
const TAGS = {
  failing: "fails the run",
  known: "known",
  fixed: "now passes",
  outgrown: "larger than expected",
  worse: "worse",
  other: "changed",
  better: "better",
  added: "added",
};

for (const topic of report.topics) topic.key = `${topic.verdict} ${topic.title} ${topic.reason}`.trim();

const rows = report.rows
  .map(([engine, pack, method, verdict, topics, tags, peak], id) => {
    const row = { id, method, verdict, tags, peak };
    row.engine = report.engines[engine];
    row.package = report.packages[pack];
    row.topics = topics.map((topic) => report.topics[topic]);
    row.key = `${row.engine.name}/${row.package.name}/${method}`;
    row.text = [row.key, ...row.topics.map((topic) => topic.title)].join(" ").toLowerCase();
    row.rank = VERDICTS.indexOf(verdict) + (tags.includes("failing") ? 0 : VERDICTS.length);
    row.size = typeof peak === "string" ? Number.MAX_VALUE : (peak ?? -1);
    return row;
  })
  .sort((a, b) => a.rank - b.rank || b.size - a.size || a.id - b.id);

async function unpackDetails() {
  const binary = atob(byId("details").textContent);
  const bytes = new Uint8Array(binary.length).map((_, at) => binary.charCodeAt(at));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const details = await new Response(stream).json();
  for (const row of rows) row.details = details[row.id];
}

// FILTERS narrow the whole page; SCOPE narrows the list of methods alone.
const FILTERS = ["q", "verdicts", "engine", "tag"];
const SCOPE = ["topic", "package", "column"];
const cleared = (keys) => Object.fromEntries(keys.map((key) => [key, ""]));
const readView = () => ({
  ...cleared([...FILTERS, ...SCOPE, "method"]),
  ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))),
});
let view = readView();

function saveView(newEntry) {
  const address = "#" + new URLSearchParams(Object.entries(view).filter(([, value]) => value));
  try {
    history[newEntry ? "pushState" : "replaceState"](null, "", address);
  } catch {
    // A sandboxed frame has no history. The page works without.
  }
}

// All filters but the verdicts, whose buttons show what choosing each would give.
function candidates() {
  const words = view.q.toLowerCase().split(/\s+/).filter(Boolean);
  // A word matches from the start of a part of a name, so that f16 does not find bf16.
  const patterns = words.map((word) => {
    const start = /^[a-z0-9]/.test(word) ? "(^|[^a-z0-9])" : "";
    return new RegExp(start + word.replace(/[^\w*]/g, "\\$&").replace(/\*+/g, "\\S*"));
  });
  return rows.filter(
    (row) =>
      (!view.engine || row.engine.name === view.engine) &&
      (!view.tag || row.tags.includes(view.tag)) &&
      patterns.every((pattern) => pattern.test(row.text)),
  );
}

const chosenVerdicts = () => view.verdicts.split(",").filter(Boolean);

function filtered(some = candidates()) {
  const verdicts = chosenVerdicts();
  return verdicts.length ? some.filter((row) => verdicts.includes(row.verdict)) : some;
}

const inScope = (row) =>
  (!view.topic || row.topics.some((topic) => topic.key === view.topic)) &&
  (!view.package || row.package.name === view.package) &&
  (!view.column || row.engine.name === view.column);

// Pairs of a verdict and its count, for those that occur.
function tally(some) {
  const groups = groupBy(some, (row) => [row.verdict]);
  return VERDICTS.filter((v) => groups.has(v)).map((v) => [v, groups.get(v).length]);
}

const tagged = (some, tag) => some.filter((row) => row.tags.includes(tag));
const sign = (verdict) => h(`span.sign.${verdict}`, { role: "img", "aria-label": verdict }, SIGNS[verdict]);
const badge = (tag, text = TAGS[tag]) => h(`span.badge.${tag}`, text);
