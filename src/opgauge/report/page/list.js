// The list of methods, beside the one that is open.

const PAGE = 100; // entries that are drawn at a time
let listed = [];
let described; // the row that is drawn as open

const scopeLine = h(".heading", { id: "scope" });
const list = h("", { id: "list", role: "group", "aria-label": "Methods, the worst first" });
const detail = h("article", { id: "detail" });
// Its id is the address of the open method. A browser that is given the address it already shows
// tells the page nothing, but scrolls to the element of that name.
const anchor = h(".anchor");

function drawList() {
  listed = listedIn(view);
  const topic = report.topics.find(({ key }) => key === view.topic);
  const parts = [topic?.title ?? view.topic, view.package, view.column].filter(Boolean);
  const onclick = () => explore({ method: openRow()?.key ?? "" });
  fill(
    scopeLine,
    h("h2", "Methods"),
    h("span.quiet", { role: "status" }, plural(listed.length, "result")),
    parts.length > 0 && h("button.scope", { onclick, title: "Show all methods" }, parts.join(" · "), h("i", "✕")),
  );
  fill(list).scrollTop = 0;
  extendList(PAGE);
}

// How far off a method is, in a word or two. A multiple of a bound of zero would mean nothing.
function largestError({ peak, verdict, details: { profile, worst, resolution } }) {
  if (verdict === "inconclusive") return resolution != null && `resolution ${number(resolution, 2)}`;
  if (peak == null) return null;
  if (typeof peak === "string") return "∞";
  if (peak === 0) return "exact";
  if (worst && (isInteger(profile) || worst.allowance === 0 || peak > 1e12))
    return `off by ${number(Math.abs(worst.engine - (worst.reference ?? worst.golden)))}`;
  return `${number(peak, 2)}× bound`;
}

function extendList(to) {
  const entry = (row) =>
    h(
      "button.entry",
      { onclick: () => (change({ method: row.key }), followEntry()), tabindex: -1 },
      sign(row.verdict),
      h("b", { title: row.method }, methodName(row)),
      h("span.peak", largestError(row)),
      h("span.where", [row.package.name, report.engines[1] && row.engine.name].filter(Boolean).join(" · ")),
    );
  list.append(...listed.slice(list.children.length, to).map(entry));
}

function drawMethod() {
  const row = openRow();
  const at = listed.indexOf(row);
  if (at >= list.children.length) extendList(at + PAGE);
  for (const entry of list.querySelectorAll("[tabindex='0']")) {
    entry.removeAttribute("aria-current");
    entry.tabIndex = -1;
  }
  list.children[Math.max(at, 0)]?.setAttribute("tabindex", 0);
  anchor.id = row && view.method ? fragmentOf(view) : "";
  const absence = view.method ? "The method of this link is not in this report." : "No method matches.";
  if (!row || row !== described) fill(detail, row ? describe(row, row.details) : h("p.quiet", absence));
  described = row;
  const entry = list.children[at];
  if (!entry) return;
  entry.setAttribute("aria-current", true);
  const lowest = entry.offsetTop + entry.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, lowest), entry.offsetTop);
}

function revealMethod() {
  if (!byId("methods")) return;
  goTo(byId("methods"));
  list.querySelector("[aria-current]")?.focus({ preventScroll: true });
}

// After a move within the list, both the entry and the top of its method must be in sight.
function followEntry() {
  const entry = list.querySelector("[aria-current]");
  if (edges(detail).top < Math.max(edges(byId("filters")).bottom, 0)) byId("methods").scrollIntoView();
  entry.scrollIntoView({ block: "nearest" });
  entry.focus({ preventScroll: true });
}

const STEPS = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity };

list.addEventListener("keydown", (event) => {
  const step = STEPS[event.key];
  if (!step || event.altKey || event.metaKey) return;
  event.preventDefault();
  const row = listed[clamp(listed.indexOf(openRow()) + step, listed.length)];
  // Browsers limit how often the address may change, so a key that is held saves it on release.
  if (event.repeat) show({ ...view, method: row.key });
  else change({ method: row.key }, "walking");
  followEntry();
});
list.addEventListener("keyup", (event) => event.key in STEPS && saveView(view, "walking"));
list.addEventListener("scroll", () => {
  if (list.scrollTop + 2 * list.clientHeight > list.scrollHeight) extendList(list.children.length + PAGE);
});

section({
  id: "methods",
  title: "Methods",
  present: rows.length > 0 || !report.tallies.length,
  follows: [], // `show` redraws its parts, so that the list keeps its place
  draw: () => [anchor, scopeLine, h(".explorer", h(".rail", list), detail)],
});
