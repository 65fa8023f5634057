// The top of the page: the outcome of the run, and the theme.

const isFailure = (row) => row.verdict === "fail" || row.verdict === "error";

// A run can pass with failures that are known, or with little checked. Neither gets a plain green.
function headline() {
  if (!report.passed) return ["fail", "Failed"];
  const known = rows.filter(isFailure).length;
  if (known) return ["known", `Passed, with ${plural(known, "known failure")}`];
  const mostlyInconclusive = 2 * rows.filter((row) => row.verdict === "inconclusive").length > rows.length;
  if (report.barely_checked.length || mostlyInconclusive) return ["inconclusive", "Passed, but it shows little"];
  return ["pass", "Passed"];
}

function extentOfRun() {
  const checked = rows.filter((row) => !row.hunted);
  const distinct = (key, noun) => plural(new Set(checked.map((row) => row[key])).size, noun);
  const failing = tagged(checked, "failing").length;
  const lead = failing
    ? `${plural(failing, "result")} of ${count(checked.length)} fail${failing === 1 ? "s" : ""} the run`
    : report.gaps.length
      ? "The run does not show enough"
      : `Nothing ${tagged(checked, "known").length ? "new " : ""}fails in ${plural(checked.length, "result")}`;
  const check = `${lead}: ${distinct("engine", "engine")} on ${distinct("package", "package")}. `;
  return [
    report.tallies.length ? [extentOfHunt(), checked.length > 0 && `Beside it, ${check.toLowerCase()}`] : check,
    report.shard && `This is shard ${report.shard} alone. `,
  ];
}

function glossary() {
  const verdicts = VERDICTS.map((verdict) => [[sign(verdict), ` ${verdict}`], MEANINGS[verdict]]);
  const tags = Object.keys(TAGS).filter((tag) => tag === "known" || tagged(rows, tag).length);
  const terms = [...verdicts, ...tags.map((tag) => [badge(tag), MEANINGS[tag]]), ...Object.entries(GLOSSARY)];
  return h("details.aside", { id: "glossary" }, h("summary", "What the words mean"), definitions(terms));
}

function drawOutcome() {
  const [tone, title] = headline();
  const tags = Object.keys(TAGS).filter((tag) => tag !== "failing" && tagged(rows, tag).length);
  const link = (tag) =>
    h(
      `button.badge.${tag}`,
      { onclick: () => refilter({ tag }), title: MEANINGS[tag] },
      `${count(tagged(rows, tag).length)} ${TAGS[tag]}`,
    );
  const list = (title, items) =>
    items.length > 0 && h("details.aside", h("summary", title), h("pre", items.join("\n")));
  document.title = `${title} · opgauge report`;
  fill(
    byId("outcome"),
    h(
      ".outcome",
      h("h1", h(`span.sign.${tone}`, { "aria-hidden": true }, SIGNS[tone] ?? "="), title),
      h("p", extentOfRun(), tags.map(link)),
    ),
    report.gaps.map((gap) => h("p.callout.fail", sign("error"), sentence(gap))),
    report.barely_checked.map((text) => h("p.callout.inconclusive", `Note that ${text}.`)),
    report.resolution && h("p.quiet.resolution", report.resolution),
    report.costs.map((cost) => h("p.quiet.cost", cost)),
    list(`${plural(report.gone.length, "result")} only in the baseline`, report.gone.map((key) => key.join("  "))),
    list(`${plural(report.unmatched.length, "expectation")} with no method in this run`, report.unmatched),
    glossary(),
  );
}

// The choice outlives a reload wherever the browser lets a page store it. A sandboxed frame may not.
function themeButton() {
  const { dataset } = document.documentElement;
  try {
    dataset.theme = localStorage.getItem("opgauge theme") ?? "";
  } catch {}
  function onclick() {
    const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    dataset.theme = dark ? "light" : "dark";
    try {
      localStorage.setItem("opgauge theme", dataset.theme);
    } catch {}
  }
  return h("button", { id: "theme", onclick, "aria-label": "Switch between light and dark", title: "Light or dark" }, "◐");
}
