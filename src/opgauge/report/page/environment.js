// What the engines ran on, and the versions that recorded and judged.

function drawEnvironment() {
  const readable = ([key, value]) => [key === "cpu_features" ? "cpu features" : key, value || "–"];
  const facts = (title, pairs) => pairs.length > 0 && h(".panel.facts", h("h3", title), definitions(pairs.map(readable)));
  const recorded = groupBy(report.packages.flatMap((pack) => Object.entries(pack.versions)), ([key]) => [key]);
  const versions = [...recorded].map(([key, pairs]) => [key, [...new Set(pairs.map(([, v]) => v))].join(" | ")]);
  // The processor is named once if every engine ran on the same.
  const [first] = report.engines;
  const shared = ["cpu", "cpu_features"].filter(
    (key) => first?.facts[key] && report.engines.every((engine) => engine.facts[key] === first.facts[key]),
  );
  const own = (engine) => Object.entries(engine.facts).filter(([key]) => !shared.includes(key));
  return [
    heading("Environment"),
    h(
      ".cards",
      facts("Processor", shared.map((key) => [key, first.facts[key]])),
      report.engines.map((engine) => facts(engine.name, own(engine))),
      facts("Recorded with", versions),
      facts("Judged with", Object.entries(report.versions)),
    ),
  ];
}

section({ id: "environment", title: "Environment", follows: [], draw: drawEnvironment });
