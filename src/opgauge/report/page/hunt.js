// A hunt's findings with their triggers.

const FIRST_FINDINGS = 12;

const isHuntFinding = (row) => row.hunted && isFinding(row);
const totalOf = (tallies, key) => tallies.reduce((sum, tally) => sum + tally[key], 0);

function extentOfHunt() {
  const found = rows.filter(isHuntFinding).length;
  const [trials, declined] = ["trials", "skipped"].map((key) => totalOf(report.tallies, key));
  return [
    `The hunt has ${found ? plural(found, "finding") : "no finding"} in ${plural(trials, "trial")}`,
    declined > 0 && `, of which ${count(trials - declined)} ran`,
    report.seed != null && ` (seed ${report.seed})`,
    ". ",
  ];
}

// Its details start with when it fails, and then its smallest case.
function triggerOf({ trigger, details: [first = ""] = [] }) {
  const at = first.search(/(?<=^|\. )(Smallest|Seen with): /);
  const conditions = trigger?.split(/(?<= )(?=and |or )/).map((part) => h("span", part)); // it wraps between them
  return {
    when: trigger ? ["Fails when ", h("code", conditions)] : first.slice(0, Math.max(at, 0)) || "No trigger was confirmed.",
    smallest: at < 0 ? "" : first.slice(at),
    rest: at < 0 ? 0 : 1, // where the other details start
  };
}

function findingCard(row) {
  const [{ when, smallest }, [topic]] = [triggerOf(row.details), row.topics];
  const { causes = [], profile } = row.details;
  const dtype = row.method.split("_").at(-1);
  return h(
    `button.card.${row.verdict}`,
    { onclick: () => explore({ method: row.key }), "data-focus": `finding ${row.key}` },
    h(
      "span.words",
      h("span.title", sign(row.verdict), h("b", causes.map(({ id }) => id).join(" with ") || topic?.title)),
      h("span.ops", [row.package.op, row.package.scheme, dtype].join(" ")),
      h("span.trigger", when),
      h("span.text", causes.map(({ text }) => `It ${text}. `), smallest),
      h("span.who", h("span", row.engine.name), row.tags.includes("known") && badge("known")),
    ),
    h("span.side", h("span.kind", topic?.kind ?? row.verdict), profile && cells(profile, false)),
  );
}

function drawFindings(some) {
  const [shown, more] = abridge("findings", some.filter(isHuntFinding), FIRST_FINDINGS);
  return [
    heading("Findings of the hunt", hint("Each is shrunk to its smallest case."), more),
    shown.length ? h(".cards", shown.map(findingCard)) : nothingMatches(),
  ];
}

section({ id: "findings", title: "Findings", present: rows.some(isHuntFinding), draw: drawFindings });
