// The results. html_index.py writes `report`, and a row's `details` are the other fields of its Result.

const report = JSON.parse(byId("index").textContent);

async function unpackDetails() {
  const binary = atob(byId("details").textContent);
  const bytes = new Uint8Array(binary.length).map((_, at) => binary.charCodeAt(at));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const allDetails = await unpackDetails();

for (const topic of report.topics) topic.key = `${topic.verdict} ${topic.title} ${topic.reason}`.trim();

// The worst first. `id` is a result's place in the report.
const rows = report.rows
  .map(([engine, pack, method, verdict, topics, tags, peak], id) => {
    const row = { id, method, verdict, tags, peak, details: allDetails[id] };
    row.engine = report.engines[engine];
    row.package = report.packages[pack];
    row.topics = topics.map((topic) => report.topics[topic]);
    row.key = `${row.engine.name}/${row.package.name}/${method}`;
    row.hunted = tags.includes("hunted");
    row.rank = VERDICTS.indexOf(verdict) + (tags.includes("failing") ? 0 : VERDICTS.length);
    row.size = typeof peak === "string" ? Number.MAX_VALUE : (peak ?? -1);
    return row;
  })
  .sort((a, b) => a.rank - b.rank || b.size - a.size || a.id - b.id);

const rowsByKey = new Map(rows.map((row) => [row.key, row]));

// Pairs of a verdict and its count, for those that occur.
function tally(some) {
  const groups = groupBy(some, (row) => [row.verdict]);
  return VERDICTS.filter((v) => groups.has(v)).map((v) => [v, groups.get(v).length]);
}

const tagged = (some, tag) => some.filter((row) => row.tags.includes(tag));
// A result named * stands for a whole package, of which nothing was recorded or run.
const methodName = (row) => (row.method === "*" ? "every method" : row.method);
const isFinding = (row) => row.verdict !== "pass" && row.verdict !== "unsupported";
const isInteger = (profile) => /^(u?int|[ui]\d|bool)/.test(profile?.dtype);

// The method of a group whose heat map has most to show: many cells, not all of them outside.
function clearest(some) {
  const score = ({ details }) => {
    const digits = details.profile?.heat_map.join("") ?? "";
    const inside = digits.replace(/[^0-6]/g, "").length;
    return Math.min(inside, digits.length - inside) + digits.length / 8;
  };
  const peers = some.filter((row) => row.rank === some[0].rank).slice(0, 200);
  return peers.reduce((best, row) => (score(row) > score(best) ? row : best));
}
