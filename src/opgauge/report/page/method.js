// The list of methods, and everything about the one that is open.

const PAGE = 100; // list entries that are drawn at a time
let listed = [];
let drawn = 0;

const openRow = () => listed.find((row) => row.key === view.method) ?? listed[0];

function drawList() {
  listed = filtered().filter(inScope);
  drawn = 0;
  const topic = report.topics.find(({ key }) => key === view.topic);
  const parts = [topic?.title ?? view.topic, view.package, view.column].filter(Boolean);
  const onclick = () => change(cleared(SCOPE));
  fill(
    byId("scope"),
    h("h2", "Methods"),
    h("span.quiet", { role: "status" }, plural(listed.length, "result")),
    parts.length > 0 && h("button.scope", { onclick, title: "Show all methods" }, parts.join(" · "), h("i", "✕")),
  );
  fill(byId("list")).scrollTop = 0;
  drawMethod();
}

function extendList(to) {
  const peak = (row) => (typeof row.peak === "string" ? "∞" : row.peak != null && `${number(row.peak, 2)}×`);
  const entry = (row) =>
    h(
      "button.entry",
      { onclick: () => change({ method: row.key }), tabindex: -1 },
      sign(row.verdict),
      h("b", row.method),
      h("span.peak", { title: "The largest error, in units of the bound" }, peak(row)),
      h("span.where", [row.package.name, report.engines[1] && row.engine.name].filter(Boolean).join(" · ")),
    );
  byId("list").append(...listed.slice(drawn, to).map(entry));
  drawn = byId("list").children.length;
}

function drawMethod() {
  const [row, list] = [openRow(), byId("list")];
  if (!row) return fill(byId("detail"), h("p.quiet", "No method matches."));
  const at = listed.indexOf(row);
  if (at >= drawn) extendList(at + PAGE);
  for (const entry of list.querySelectorAll("[aria-current]")) {
    entry.removeAttribute("aria-current");
    entry.tabIndex = -1;
  }
  const entry = list.children[at];
  entry.setAttribute("aria-current", true);
  entry.tabIndex = 0;
  const lowest = entry.offsetTop + entry.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, lowest), entry.offsetTop);
  fill(byId("detail"), describe(row, row.details));
}

function describe(row, details) {
  const { profile, rule } = details;
  const output = profile && `output ${profile.output}, ${profile.dtype}[${profile.shape.join(", ")}]`;
  const facts = [row.package.name, row.engine.name, rule && `${rule} rule`, output];
  const twins = rows.filter((r) => r.package === row.package && r.method === row.method && r !== row);
  const part = (title, ...content) => h("section", h("h4", title), content);
  return [
    h(
      "header",
      h("h3", row.method),
      h(`span.verdict.${row.verdict}`, sign(row.verdict), row.verdict),
      row.tags.filter((tag) => tag !== "failing").map((tag) => badge(tag)),
      h("p.quiet", facts.filter(Boolean).join(" · ")),
    ),
    explanation(row, details),
    profile && part("Error over bound", yardstick(details), heatMap(profile), histogram(profile)),
    h(
      ".pair",
      profile?.engine && profile.golden && part("Against precise", statistics(profile, details.accuracy)),
      details.worst && part("Worst element", worstElement(details.worst)),
    ),
    details.rerun && part("Rerun", command(details.rerun)),
    twins.length > 0 && part("Under other engines", h(".twins", twins.map(twinLink))),
  ];
}

function twinLink(row) {
  const scope = { ...cleared(FILTERS), package: row.package.name, column: row.engine.name, method: row.key };
  return h("button.chip", { onclick: () => explore(scope) }, sign(row.verdict), row.engine.name);
}

function explanation(row, { causes = [], allowed = [], candidates = [], details = [], ...more }) {
  const fix = (finding) => report.topics.find((topic) => topic.cause === finding.id)?.fix;
  const deed = ({ node, text }) => (node ? ["In node ", h("b.id", node), `, it ${text}.`] : `It ${text}.`);
  const cause = (finding, kind) =>
    h(
      `.callout.${{ fault: "fail", convention: "differs" }[kind] ?? "unsupported"}`,
      h("p", h("b.id", finding.id), h("span.kind", kind), deed(finding)),
      kind === finding.kind && fix(finding) && h("p", h("b", "Usual fix: "), fix(finding)),
    );
  const line = (label, text) => text && h("p.said", h("b", `${label}: `), text);
  const { message, note, fallback, expected, outgrown, before } = more;
  const verbatim = row.verdict === "error" || row.verdict === "unsupported";
  return [
    causes.map((finding) => cause(finding, finding.kind)),
    allowed.map((finding) => cause(finding, "allowed")),
    candidates.length > 0 && h("p", "Each of these fits, and these methods can't tell them apart:"),
    candidates.map((fit) => h(".candidate", fit.map((finding) => cause(finding, "candidate")))),
    verbatim
      ? h("pre.message", [message, ...details].join("\n"))
      : h("p.said", [message, ...details].filter(Boolean).map(sentence).join(" ")),
    line("Inputs", inputsAndSizes(more)),
    line("Resolution", resolution(more)),
    more.arithmetic?.rules.map((rule) => line(`Arithmetic ${more.arithmetic.name}`, rule)),
    line("Cost of the arithmetic", arithmeticCost(row, more)),
    expected && line(expected.met ? "Known" : "Now passes", `${expected.reason} (${expected.place})`),
    before?.change && line("In the baseline", [before.verdict ?? "absent", ...before.causes].join(", ")),
    line("Larger than in the baseline", before?.growth),
    line("Larger than expected", outgrown),
    line("The engine notes", note),
    line("Judged by the ratio rule", fallback),
  ];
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
  return arithmetic.cost_db != null && `${number(arithmetic.cost_db)} dB more error than eager's.`;
}

function yardstick({ rule, allowed }) {
  if (rule === "ratio") return h("p.quiet", "Under the ratio rule, the bound is its limit on the largest error.");
  return allowed && h("p.quiet", "Measured from the recorded arithmetic, without the allowed cause.");
}

function statistics({ engine, golden }, accuracy) {
  const names = { rms: "RMS error", largest: "Largest error", offset: "Offset", gain: "Gain error" };
  const times = (key) => {
    const ratio = Math.abs(engine[key] / golden[key]);
    return Number.isFinite(ratio) ? `${number(ratio)}×` : "–";
  };
  return [
    table(
      ["", "Engine", "Eager", "Ratio"],
      [
        ...Object.keys(names).map((key) => [names[key], number(engine[key]), number(golden[key]), times(key)]),
        ["Not finite", count(engine.not_finite), count(golden.not_finite), ""],
      ],
    ),
    accuracy && h("p.quiet", `The ratio rule ${accuracy.ratio_rule_holds ? "still holds" : "fails"}.`),
  ];
}

function worstElement(worst) {
  const names = { engine: "Engine", reference: "Reference", allowance: "Bound", golden: "Eager", precise: "Precise" };
  const value = (key) => (key === "allowance" ? `± ${number(worst[key])}` : number(worst[key], 9));
  const lines = Object.keys(names).map((key) => worst[key] != null && [names[key], value(key)]);
  const inputs = worst.inputs.map((x, n) => [worst.inputs.length > 1 ? `Input ${n}` : "Input", number(x, 9)]);
  return [table(["", `at [${worst.index.join(", ")}]`], [...inputs, ...lines]), h("p.quiet", `In ${worst.output}.`)];
}

function command(text) {
  const code = h("code", text.split(/(?<= )(?=--)/).map((part) => h("span", part))); // wraps between options
  async function copy({ currentTarget: button }) {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(text);
      fill(button, "Copied");
    } catch {
      fill(button, "Selected"); // there is no clipboard on a page served over plain HTTP
    }
  }
  return h(".command", code, h("button", { onclick: copy }, "Copy"));
}
