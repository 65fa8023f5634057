// The outcome, the causes, the matrix and the environment.

const FIRST_CAUSES = 6;
const FIRST_PACKAGES = 12;
const expanded = new Set();

// The first few `items`, and a button for the rest.
function abridge(name, items, most, text) {
  if (items.length <= most) return [items];
  const open = expanded.has(name);
  const onclick = () => (expanded[open ? "delete" : "add"](name), drawOverview());
  const button = h("button.more", { onclick, "data-focus": name }, open ? "Show fewer" : text);
  return [open ? items : items.slice(0, most), button];
}

function meter(counts) {
  const parts = counts.map(([verdict, n]) => h(`span.${verdict}`, { "--share": n }));
  return h("span.meter", { "aria-hidden": true }, parts);
}

function drawOutcome() {
  const failing = tagged(rows, "failing").length;
  const known = tagged(rows, "known").length;
  const lead = failing
    ? `${plural(failing, "result")} of ${count(rows.length)} fail${failing === 1 ? "s" : ""} the run`
    : report.passed
      ? `Nothing ${known ? "new " : ""}fails in ${plural(rows.length, "result")}`
      : "The run does not show enough";
  const tags = Object.keys(TAGS).slice(1).filter((tag) => tagged(rows, tag).length);
  const link = (tag) =>
    h(`button.badge.${tag}`, { onclick: () => change({ tag }) }, `${count(tagged(rows, tag).length)} ${TAGS[tag]}`);
  const list = (title, items) =>
    items.length > 0 && h("details.aside", h("summary", title), h("pre", items.join("\n")));
  fill(
    byId("outcome"),
    h(
      ".outcome",
      h("h1", sign(report.passed ? "pass" : "fail"), report.passed ? "Passed" : "Failed"),
      h(
        "p",
        `${lead}: ${plural(report.engines.length, "engine")} on ${plural(report.packages.length, "package")}. `,
        report.shard && `This is shard ${report.shard} alone. `,
        tags.map(link),
      ),
    ),
    report.resolution && h("p.quiet.resolution", report.resolution),
    report.costs.map((cost) => h("p.quiet.cost", cost)),
    report.gaps.map((gap) => h("p.callout.fail", sign("error"), gap)),
    list(`${plural(report.gone.length, "result")} only in the baseline`, report.gone.map((key) => key.join("  "))),
    list(`${plural(report.unmatched.length, "expectation")} with no method in this run`, report.unmatched),
  );
}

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

function causeCard([topic, some]) {
  const example = clearest(some);
  const { causes = [], profile, message } = example.details;
  const reasons = [...new Set(some.map((row) => row.details.expected?.reason))];
  const reason = topic.cause ? reasons.length === 1 && reasons[0] : topic.reason;
  const finding = causes.find((cause) => cause.id === topic.cause && cause.node === topic.node);
  const known = tagged(some, "known").length;
  const text = finding ? `It ${finding.text}.` : (topic.meaning ?? (message !== topic.title && message));
  const engines = [...groupBy(some, (row) => [row.engine.name])];
  return h(
    `button.card.${topic.verdict}`,
    { onclick: () => explore({ topic: topic.key, method: example.key }), "data-focus": topic.key },
    h(
      "span.words",
      h("span.title", sign(topic.verdict), h("b", topic.cause ?? topic.title)),
      topic.node && h("span.node", `in node ${topic.node}`),
      h("span.text", reason || (text && sentence(text))),
      h(
        "span.who",
        engines.map(([name, own]) => h("span", name, " ", h("b", count(own.length)))),
        known > 0 && badge("known", known === some.length ? "known" : `${count(known)} known`),
      ),
    ),
    h("span.side", h("span.kind", topic.kind ?? topic.verdict), profile && cells(profile, false)),
  );
}

function drawCauses(some) {
  const notable = some.filter((row) => row.verdict !== "unsupported" || row.tags.includes("failing"));
  const rank = ([topic, own]) => (own[0].tags.includes("failing") ? 0 : 10) + VERDICTS.indexOf(topic.verdict);
  const groups = [...groupBy(notable, (row) => row.topics)];
  groups.sort((a, b) => rank(a) - rank(b) || b[1].length - a[1].length);
  const [shown, more] = abridge("causes", groups, FIRST_CAUSES, `Show all ${count(groups.length)}`);
  fill(
    byId("causes"),
    heading("Causes", more),
    shown.length ? h(".cards", shown.map(causeCard)) : h("p.quiet", "No method here differs or fails."),
  );
}

function matrixCell(pack, engine, some) {
  if (!some) return h("td", h("span.absent", { title: "Not checked" }, "·"));
  const counts = tally(some);
  const failing = some[0].tags.includes("failing");
  const said = counts.map(([verdict, n]) => `${n} ${verdict}`).join(", ");
  const onclick = () => explore({ package: pack.name, column: engine.name, method: clearest(some).key });
  const title = `${pack.name} under ${engine.name}: ${said}`;
  return h(
    "td",
    h(
      `button.cell${failing ? ".failing" : ""}`,
      { onclick, title, "aria-label": title, "data-focus": `${pack.name} ${engine.name}` },
      h(
        "span.counts",
        counts.map(([verdict, n]) => h(`span.${verdict}`, h("i", SIGNS[verdict]), count(n))),
        !failing && tagged(some, "known").some(isFinding) && h("small", "known"),
      ),
      meter(counts),
    ),
  );
}

function drawMatrix(some) {
  const engines = report.engines.filter((engine) => some.some((row) => row.engine === engine));
  // Rows that fail the run, then rows with findings, then the rest; each by name.
  const tier = (own) => (own[0].tags.includes("failing") ? 0 : own.some(isFinding) ? 1 : 2);
  const order = new Intl.Collator("en", { numeric: true }).compare;
  const packages = [...groupBy(some, (row) => [row.package])].map(([pack, own]) => ({ pack, own, tier: tier(own) }));
  packages.sort((a, b) => a.tier - b.tier || order(a.pack.op, b.pack.op) || order(a.pack.scheme, b.pack.scheme));
  const most = Math.max(FIRST_PACKAGES, Math.min(packages.filter((p) => p.tier < 2).length, 3 * FIRST_PACKAGES));
  const clean = packages.slice(most).every((p) => p.tier === 2) ? ", with no findings" : "";
  const [shown, more] = abridge("matrix", packages, most, `Show ${count(packages.length - most)} more${clean}`);

  function line({ pack, own }, at) {
    const byEngine = groupBy(own, (row) => [row.engine]);
    const again = shown[at - 1]?.pack.op === pack.op;
    return h(
      again ? "tr.again" : "tr",
      h("th", { scope: "row" }, h("span.op", pack.op.split(/(?<=_)/).map((word) => [word, h("wbr")])), " ", h("span.scheme", pack.scheme)),
      engines.map((engine) => matrixCell(pack, engine, byEngine.get(engine))),
    );
  }

  const column = (engine) =>
    h("th", { scope: "col" }, engine.name, meter(tally(some.filter((row) => row.engine === engine))));
  const head = h("thead", h("tr", h("th", { scope: "col" }, "Op and scheme"), engines.map(column)));
  const matrix = h("table", { "--engines": engines.length }, head, h("tbody", shown.map(line)));
  fill(
    byId("matrix"),
    heading("Matrix", h("span.quiet", "Choose a cell to open its methods.")),
    shown.length ? h(".panel", h(engines.length > 6 ? ".scroll" : ".scroll.few", matrix), more) : h("p.quiet", "Nothing matches these filters."),
  );
}

const isFinding = (row) => row.verdict !== "pass" && row.verdict !== "unsupported";

function drawLayers() {
  if (!report.layers.length) return byId("layers").remove();
  const decibels = (layer) => Number(layer.unquantized_snr_db ?? layer.snr_db) || 0;
  const lines = report.layers
    .toSorted((a, b) => decibels(a) - decibels(b))
    .map((x) => [x.layer, x.model, x.kind, x.scheme, x.dtype, number(x.unquantized_snr_db), number(x.snr_db)]);
  const header = ["Layer", "Model", "Class", "Scheme", "Dtype", "Against unquantized", "Against precise"];
  fill(
    byId("layers"),
    heading("Captured layers", h("span.quiet", "Eager's signal-to-noise ratio in dB, the noisiest layer first.")),
    h(".panel.scroll.layers", table(header, lines)),
  );
}

function drawEnvironment() {
  const facts = (title, pairs) =>
    pairs.length > 0 &&
    h(
      ".panel.facts",
      h("h3", title),
      h("dl", pairs.map(([key, value]) => [h("dt", key === "cpu_features" ? "cpu features" : key), h("dd", value || "–")])),
    );
  const recorded = groupBy(report.packages.flatMap((pack) => Object.entries(pack.versions)), ([key]) => [key]);
  const versions = [...recorded].map(([key, pairs]) => [key, [...new Set(pairs.map(([, v]) => v))].join(" | ")]);
  // The processor is named once if every engine ran on the same.
  const [first] = report.engines;
  const shared = ["cpu", "cpu_features"].filter(
    (key) => first?.facts[key] && report.engines.every((engine) => engine.facts[key] === first.facts[key]),
  );
  const own = (engine) => Object.entries(engine.facts).filter(([key]) => !shared.includes(key));
  fill(
    byId("environment"),
    heading("Environment"),
    h(
      ".cards",
      facts("Processor", shared.map((key) => [key, first.facts[key]])),
      report.engines.map((engine) => facts(engine.name, own(engine))),
      facts("Recorded with", versions),
      facts("Judged with", Object.entries(report.versions)),
    ),
  );
}
