// Sections that are one table each: what was not run, a hunt's trials, an arithmetic's cost, captured layers.

const FIRST_LINES = 8;

// Results by their engine and one thing more.
const byEngineAnd = (some, keyOf) => [...groupBy(some, (row) => [JSON.stringify([row.engine.name, keyOf(row)])]).values()];

function listing(id, title, about, header, lines) {
  const [shown, more] = abridge(id, lines, FIRST_LINES);
  return [heading(title, about && hint(about), more), shown.length ? h(".panel.listing", table(header, shown)) : nothingMatches()];
}

// A table's first cell: a button that opens the methods of its line, above whose they are.
function lineTitle(text, own, scope) {
  const button = h("button.more", { onclick: () => explore(scope), "data-focus": JSON.stringify(scope) }, text);
  return h("span.prose", button, hint(`${own[0].engine.name} · ${someOf(own.map((row) => row.package.op))}`));
}

const isUnsupported = (row) => row.verdict === "unsupported";

function drawUnsupported(some) {
  const groups = byEngineAnd(some.filter(isUnsupported), (row) => row.topics[0].key);
  const line = (own) => {
    const [{ engine, topics: [topic] }] = own;
    return [lineTitle(topic.title, own, { topic: topic.key, column: engine.name }), count(own.length)];
  };
  const lines = groups.sort((a, b) => b.length - a.length).map(line);
  return listing("unsupported", "Unsupported", "These were not run, so nothing is known of them.", ["Reason", "Results"], lines);
}

// A hunt's trials are counted and not kept, so of the filters only the engine's applies.
function drawTrials() {
  const tallies = report.tallies.filter((tally) => !view.engine || tally.engine === view.engine);
  const ran = (tally) => tally.trials - tally.skipped;
  const line = (tally) => [
    h(
      "span.prose",
      h("span", h("span.op", tally.op), " ", h("span.scheme", tally.scheme), report.engines[1] && ` · ${tally.engine}`),
      tally.reason && hint(`mostly declined for: ${tally.reason}`),
    ),
    ...[ran(tally), tally.failed, tally.skipped].map((n) => (n ? count(n) : "·")),
  ];
  const lines = tallies.sort((a, b) => b.failed - a.failed || ran(b) - ran(a)).map(line);
  return listing("trials", "Trials of the hunt", null, ["Op and scheme", "Ran", "Failed", "Declined"], lines);
}

const costOf = ({ details: { arithmetic } }) => (arithmetic?.followed ? arithmetic.cost_db : null);
const hasCost = (row) => typeof costOf(row) === "number";

function drawCosts(some) {
  const rulesOf = ({ details: { arithmetic, allowed = [] } }) => [...arithmetic.rules, ...allowed.map(({ id }) => `allowed ${id}`)];
  const groups = byEngineAnd(some.filter(hasCost), rulesOf).map((own) => own.sort((a, b) => costOf(b) - costOf(a)));
  const median = (own) => (costOf(own[(own.length - 1) >> 1]) + costOf(own[own.length >> 1])) / 2;
  const line = (own) => [
    lineTitle(rulesOf(own[0]).join("\n"), own, { column: own[0].engine.name, method: own[0].key }),
    count(own.length),
    ...[median(own), costOf(own[0])].map((cost) => `${Math.round(cost)} dB`),
  ];
  const lines = groups.sort((a, b) => median(b) - median(a)).map(line);
  return listing("costs", "Cost of the arithmetic", GLOSSARY.cost, ["Declared rules", "Passes", "Median", "Most"], lines);
}

function drawLayers() {
  const decibels = (layer) => Number(layer.unquantized_snr_db ?? layer.snr_db) || 0;
  const lines = report.layers
    .toSorted((a, b) => decibels(a) - decibels(b))
    .map((x) => [x.layer, x.model, x.kind, x.scheme, x.dtype, number(x.unquantized_snr_db), number(x.snr_db)]);
  const header = ["Layer", "Model", "Class", "Scheme", "Dtype", "Against unquantized", "Against precise"];
  return [
    heading("Captured layers", hint("Eager's signal-to-noise ratio in dB, the noisiest layer first.")),
    h(".panel.scroll.layers", table(header, lines)),
  ];
}

section({ id: "trials", title: "Trials", present: report.tallies.length > 0, follows: ["engine"], draw: drawTrials });
section({ id: "unsupported", title: "Unsupported", present: rows.some((row) => isUnsupported(row) && !isAudited(row)), draw: drawUnsupported });
section({ id: "costs", title: "Cost", present: rows.some(hasCost), draw: drawCosts });
section({ id: "layers", title: "Layers", present: report.layers.length > 0, follows: [], draw: drawLayers });
