// Everything about one method.

function describe(row, details) {
  const { profile, rule } = details;
  const facts = [row.package.name, row.engine.name, rule && `${rule} rule`];
  const twins = rows.filter((r) => r.package === row.package && r.method === row.method && r !== row);
  const tags = row.tags.filter((tag) => TAGS[tag] && tag !== "failing");
  const part = (title, ...content) => h("section", h("h4", title), content);
  return [
    h(
      "header",
      h("h3", methodName(row)),
      h(`span.verdict.${row.verdict}`, sign(row.verdict), row.verdict),
      tags.map((tag) => badge(tag)),
      copyButton("Copy link", () => linkTo({ ...view, method: row.key })),
      h("p.quiet", facts.filter(Boolean).join(" · ")),
    ),
    explanation(row, details),
    particulars(row, details),
    profile && part("Error over bound", yardstick(details), heatMap(profile), histogram(profile)),
    h(
      ".pair",
      details.worst && part("Worst element", worstElement(row, details)),
      profile?.engine && profile.golden && part("Accuracy: distance from precise", statistics(profile, details.accuracy)),
    ),
    details.rerun && part("Rerun", command(details)),
    twins.length > 0 && part("Under other engines", h(".twins", twins.map((twin) => linkToRow(twin, twin.engine.name)))),
  ];
}

function linkToRow(row, text) {
  const scope = { ...cleared(FILTERS), package: row.package.name, column: row.engine.name, method: row.key };
  return h("button.chip", { onclick: () => explore(scope) }, sign(row.verdict), text);
}

// What is wrong, and why.
function explanation(row, { causes = [], allowed = [], candidates = [], details = [], message }) {
  const fix = (finding) => report.topics.find((topic) => topic.cause === finding.id)?.fix;
  const deed = ({ node, text }) => (node ? ["In node ", h("b.id", node), `, it ${text}.`] : `It ${text}.`);
  const cause = (finding, kind) =>
    h(
      `.callout.${{ fault: "fail", convention: "differs" }[kind] ?? "unsupported"}`,
      h("p", h("b.id", finding.id), h("span.kind", kind), deed(finding)),
      kind === finding.kind && fix(finding) && h("p", h("b", "Usual fix: "), fix(finding)),
    );
  const hunt = isHuntFinding(row) && triggerOf(row.details);
  const remarks = details.slice(hunt ? hunt.rest : 0);
  const verbatim = row.verdict === "error" || row.verdict === "unsupported";
  return [
    hunt && h(`.callout.${row.verdict}`, h("p.trigger", hunt.when), hunt.smallest && h("p", hunt.smallest)),
    causes.map((finding) => cause(finding, finding.kind)),
    allowed.map((finding) => cause(finding, "allowed")),
    candidates.length > 0 && h("p", "Each of these fits, and these methods can't tell them apart:"),
    candidates.map((fit) => h(".candidate", fit.map((finding) => cause(finding, "candidate")))),
    verbatim && message && h("pre.message", message),
    h("p.said", [!verbatim && message, ...remarks].filter(Boolean).map(sentence).join(" ")),
  ];
}

function particulars(row, details) {
  const { profile, arithmetic, note, fallback, expected, outgrown, before } = details;
  const unobvious = row.verdict === "differs" || row.verdict === "inconclusive";
  const why = expected && `${expected.reason} (${expected.place})`;
  return definitions([
    unobvious && [capital(row.verdict), MEANINGS[row.verdict]],
    expected && [expected.met ? "Known" : "Now passes", why],
    row.tags.includes("known") && [expected ? "" : "Known", hint(MEANINGS.known)],
    ["Op", details.op],
    details.nodes?.length > 1 && ["Judged together", details.nodes.join(", ")],
    details.place && ["Saved as", details.saved],
    ["Inputs", inputsAndSizes(details)],
    profile && [`Output ${profile.output}`, `${profile.dtype}[${profile.shape.join(", ")}]`],
    ["Resolution", resolution(details)],
    arithmetic && [`Arithmetic ${arithmetic.name}`, arithmetic.rules.join("\n")],
    ["Its cost", arithmeticCost(row, details)],
    before?.change && ["In the baseline", [before.verdict ?? "absent", ...before.causes].join(", ")],
    ["Larger than in the baseline", before?.growth],
    ["Larger than expected", outgrown],
    ["The engine notes", note],
    ["Judged by the ratio rule", fallback],
  ]);
}

function inputsAndSizes({ inputs = [], sizes = {} }) {
  const named = Object.entries(sizes).map(([name, size]) => `${name} = ${size}`);
  return [inputs.join(", "), named.join(", ")].filter(Boolean).join("; ");
}

function resolution({ resolution: share }) {
  if (share == null) return null;
  if (share === 0) return "0. The outputs must be equal.";
  if (typeof share === "string") return "none. An error of any size could pass.";
  return `${number(share, 2)}. An RMS error below that share of the outputs could pass; a larger one would not.`;
}

function arithmeticCost(row, { arithmetic }) {
  if (!arithmetic || row.verdict !== "pass") return null;
  if (!arithmetic.followed) return "none. The engine computes this method as recorded.";
  if (arithmetic.cost_db == null) return null;
  const times = number(10 ** (arithmetic.cost_db / 20), 2);
  return `${number(arithmetic.cost_db)} dB: ${times} times as far from precise as golden is.`;
}

function yardstick({ rule, allowed, profile }) {
  const notes = [
    isInteger(profile)
      ? "The outputs are integers, so half a code is added to the bound. Where they must be equal, one code off counts as 2."
      : rule === "ratio" && "Under the ratio rule, the bound is its limit on the largest error.",
    allowed && "Measured from the recorded arithmetic, without the allowed cause.",
  ];
  return h("p.quiet", notes.filter(Boolean).join(" "));
}

function statistics({ engine, golden }, accuracy) {
  const names = { rms: "RMS error", largest: "Largest error", offset: "Offset", gain: "Gain error" };
  const times = (key) => {
    const ratio = Math.abs(engine[key] / golden[key]);
    return Number.isFinite(ratio) ? `${number(ratio)}×` : "–";
  };
  return [
    table(
      ["", "Engine", "Golden", "Ratio"],
      [
        ...Object.keys(names).map((key) => [names[key], number(engine[key]), number(golden[key]), times(key)]),
        ["Not finite", count(engine.not_finite), count(golden.not_finite), ""],
      ],
    ),
    accuracy && h("p.quiet", `The ratio rule ${accuracy.ratio_rule_holds ? "still holds" : "fails"}.`),
  ];
}

// The bound rule expects the reference. The ratio rule expects golden's integers, and precise's floats.
function expectedName({ worst, profile }) {
  if (worst.reference != null) return "reference";
  return worst.precise == null || isInteger(profile) ? "golden" : "precise";
}

function worstElement(row, details) {
  const { worst } = details;
  const expected = expectedName(details);
  const sources = {
    reference: "the graph in float64",
    golden: row.package.versions.torch ? "eager PyTorch" : "as stored",
    precise: "no activation quantized",
  };
  const inputs = worst.inputs.map((x, n) => [worst.inputs.length > 1 ? `Input ${n}` : "Input", number(x, 9)]);
  const difference = Number(worst.engine) - Number(worst[expected]);
  const others = ["golden", "precise"].filter((name) => name !== expected && worst[name] != null);
  const lines = [
    ...inputs,
    [h("b", "Engine"), h("b", number(worst.engine, 9))],
    [[h("b", "Expected"), ` (${expected})`], h("b", number(worst[expected], 9))],
    Number.isFinite(difference) && ["Difference", number(difference)],
    worst.allowance != null && ["Bound", worst.allowance === 0 ? "must be equal" : `± ${number(worst.allowance)}`],
    ...others.map((name) => [`${capital(name)} (${sources[name]})`, number(worst[name], 9)]),
  ];
  const aside = others.length ? `; ${others.join(" and ")} ${others[1] ? "are" : "is"} only for comparison` : "";
  return [
    table(["", `at [${worst.index.join(", ")}]`], lines),
    h("p.quiet", `In ${worst.output}. The engine is held to ${expected === "reference" ? "the " : ""}${expected}, ${sources[expected]}${aside}.`),
  ];
}

// An audit's node has a `place`. Its command runs the model, and needs no saved file.
function command({ rerun, saved, place }) {
  const code = h("code", rerun.split(/(?<= )(?=--)/).map((part) => h("span", part))); // wraps between options
  return [
    h(".command", code, copyButton("Copy", () => rerun)),
    saved && !place && h("p.quiet", `The hunt saved this case as ${saved}. Send that file along with the command.`),
  ];
}
