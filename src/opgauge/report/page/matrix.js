// The verdicts of each op and scheme under each engine.

const FIRST_PACKAGES = 12;
const [NAME_WIDTH, CELL_WIDTH] = [240, 112]; // the least, in pixels

const checkedRows = rows.filter((row) => !row.hunted);
const checkedEngines = groupBy(checkedRows, (row) => [row.package]);
for (const [pack, own] of checkedEngines) checkedEngines.set(pack, new Set(own.map((row) => row.engine)));

function meter(counts) {
  const parts = counts.map(([verdict, n]) => h(`span.${verdict}`, { "--share": n }));
  return h("span.meter", { "aria-hidden": true }, parts);
}

function matrixCell(pack, engine, some) {
  const name = h("span.engine", engine.name); // shown where the engines don't fit side by side
  if (!some) return h("td", h("span.absent", name, checkedEngines.get(pack).has(engine) ? "filtered out" : "not checked"));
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
      name,
      h(
        "span.counts",
        counts.map(([verdict, n]) => h(`span.${verdict}`, h("i", SIGNS[verdict]), count(n))),
        !failing && tagged(some, "known").some(isFinding) && h("small", "known"),
      ),
      meter(counts),
    ),
  );
}

// Where the engines don't fit side by side, each row wraps, so that none is out of sight.
function fitMatrix(matrix) {
  const engines = matrix?.querySelectorAll("thead th").length - 1;
  matrix?.classList.toggle("wrapped", byId("matrix").clientWidth < NAME_WIDTH + engines * CELL_WIDTH);
  return matrix;
}

function drawMatrix(all) {
  const some = all.filter((row) => !row.hunted);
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
    const breakable = pack.op.split(/(?<=_)/).map((word) => [word, h("wbr")]);
    return h(
      again ? "tr.again" : "tr",
      h("th", { scope: "row" }, h("span.op", breakable), " ", h("span.scheme", pack.scheme)),
      engines.map((engine) => matrixCell(pack, engine, byEngine.get(engine))),
    );
  }

  const column = (engine) =>
    h("th", { scope: "col" }, engine.name, meter(tally(some.filter((row) => row.engine === engine))));
  const head = h("thead", h("tr", h("th", { scope: "col" }, "Op and scheme"), engines.map(column)));
  const matrix = h("table", { "--cells": `${engines.length * CELL_WIDTH}px` }, head, h("tbody", shown.map(line)));
  return [
    heading("Matrix", hint("Choose a cell to open its methods.")),
    shown.length ? h(".panel", fitMatrix(matrix), more) : nothingMatches(),
  ];
}

section({ id: "matrix", title: "Matrix", present: !checkedRows.every(isAudited), draw: drawMatrix });
addEventListener("resize", () => fitMatrix(document.querySelector("#matrix table")));
