// What the reader has chosen to see. It lives in the address, so it can be linked to and gone back to.

// FILTERS narrow the whole page; SCOPE narrows the list of methods alone.
const FILTERS = ["q", "verdicts", "engine", "tag"];
const SCOPE = ["topic", "package", "column"];
const VIEW = [...FILTERS, ...SCOPE, "method"];
const cleared = (keys) => Object.fromEntries(keys.map((key) => [key, ""]));

function readView() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(VIEW.map((key) => [key, given.get(key) ?? ""]));
}

let view = cleared(VIEW);

const fragmentOf = (some) => String(new URLSearchParams(VIEW.filter((key) => some[key]).map((key) => [key, some[key]])));
const linkTo = (some) => `${location.href.split("#")[0]}#${fragmentOf(some)}`;
const chosenVerdicts = (chosen = view) => chosen.verdicts.split(",").filter(Boolean);

// All filters but the verdicts, whose buttons show what choosing each would give.
const candidates = ({ q, engine, tag } = view) =>
  search(q).filter((row) => (!engine || row.engine.name === engine) && (!tag || row.tags.includes(tag)));

function filtered(chosen = view) {
  const verdicts = chosenVerdicts(chosen);
  return candidates(chosen).filter((row) => !verdicts.length || verdicts.includes(row.verdict));
}

const listedIn = (chosen) =>
  filtered(chosen).filter(
    (row) =>
      (!chosen.topic || row.topics.some((topic) => topic.key === chosen.topic)) &&
      (!chosen.package || row.package.name === chosen.package) &&
      (!chosen.column || row.engine.name === chosen.column),
  );

// The first one listed stands in only where no method is named, never for one that is missing.
const openRow = (chosen = view) => (chosen.method ? rowsByKey.get(chosen.method) : listedIn(chosen)[0]);

function writeHistory(how, state, address) {
  try {
    history[how](state, "", address);
  } catch {
    // A sandboxed frame has no history. The page works without.
  }
}

let lastGesture;

// Each change is a step that Back undoes. Those of one `gesture` in a row, such as the letters of
// a word, are one step together.
function saveView(next, gesture) {
  if (fragmentOf(next) === fragmentOf(readView())) return;
  const continues = gesture && gesture === lastGesture;
  lastGesture = gesture;
  if (!continues && focusedName()) writeHistory("replaceState", { focus: focusedName() });
  writeHistory(continues ? "replaceState" : "pushState", {}, linkTo(next));
}

function change(changes, gesture) {
  const next = { ...view, ...changes };
  saveView(next, gesture);
  show(next);
}

// The open method stays open for as long as it matches, and with it the card or cell it came from.
function refilter(filters, gesture) {
  const [open, next] = [openRow(), { ...view, ...filters }];
  const listed = listedIn(next);
  if (!listed.includes(open)) Object.assign(next, cleared([...SCOPE, "method"]));
  else if (listed[0] !== open) next.method = open.key;
  holdingStill(() => change(next, gesture));
}

// From a card, a cell or a table's row down to its methods.
function explore(scope) {
  change({ ...cleared([...SCOPE, "method"]), ...scope });
  revealMethod();
}
