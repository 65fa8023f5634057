// The heat map and the histogram of a profile. judge/profile.py defines the levels.

const BOUND = 6; // the highest level inside it
const NOT_FINITE = 20;
const EDGES = "0 0.003 0.01 0.03 0.1 0.3 1 3 10 30 100 300 1e3 3e3 1e4 3e4 1e5 3e5 1e6".split(" ");

function levelName(level) {
  if (level === 0) return "exact";
  if (level === NOT_FINITE) return "wrongly NaN or infinite, or wrongly finite";
  return level < EDGES.length ? `${EDGES[level - 1]} to ${EDGES[level]} × bound` : "over 1e6 × bound";
}

// Two ramps, with a jump in lightness between them at the bound.
function paint(level) {
  if (level >= NOT_FINITE) return "var(--not-finite)";
  const [ramp, share] = level > BOUND ? ["outside", (level - BOUND - 1) / 12] : ["inside", level / BOUND];
  return `color-mix(in oklab, var(--${ramp}-low), var(--${ramp}-high) ${Math.round(100 * share)}%)`;
}

// What the two axes of a heat map run over.
function axes(profile) {
  const columns = profile.shape.at(-1) ?? 1;
  const rows = profile.shape.slice(0, -1).reduce((a, b) => a * b, 1);
  return [
    { noun: rows === 1 ? "call" : "row", size: rows === 1 ? profile.calls : rows, step: profile.cell[0] },
    { noun: "column", size: columns, step: profile.cell[1] },
  ];
}

// A row of the heat map stands for all axes but the last. This gives back its place in them.
function placeOfRow(shape, row) {
  const index = [];
  for (const size of shape.slice(0, -1).reverse()) {
    index.unshift(row % size);
    row = Math.floor(row / size);
  }
  return `[${index.join(", ")}, :]`;
}

function cells(profile, marked) {
  const shapes = new Map();
  const add = (key, path) => shapes.set(key, (shapes.get(key) ?? "") + path);
  profile.heat_map.forEach((line, y) =>
    [...line].forEach((digit, x) => {
      const level = parseInt(digit, 36);
      add(level, `M${x} ${y}h1v1h-1z`);
      if (marked && level > BOUND) add("marks", `M${x + 0.2} ${y + 0.8}l.6 -.6`);
      if (marked && level === NOT_FINITE) add("marks", `M${x + 0.2} ${y + 0.2}l.6 .6`);
    }),
  );
  const marks = shapes.get("marks");
  shapes.delete("marks");
  const viewBox = `0 0 ${profile.heat_map[0]?.length ?? 1} ${profile.heat_map.length}`;
  return h(
    "svg.cells",
    { viewBox, preserveAspectRatio: "none", "aria-hidden": true },
    [...shapes].map(([level, d]) => h("path", { d, "--paint": paint(level) })),
    marks && h("path.marks", { d: marks }),
  );
}

function heatMap(profile) {
  const [down, across] = axes(profile);
  const [height, width] = [profile.heat_map.length, profile.heat_map[0]?.length ?? 1];
  const covers = [down, across].filter((axis) => axis.step > 1).map((a) => plural(Math.min(a.step, a.size), a.noun));
  if (down.noun === "row" && profile.calls > 1) covers.push(plural(profile.calls, "call"));
  const hint = covers.length ? `Each cell shows the worst of ${covers.join(" × ")}.` : "Each cell is one element.";
  const caption = h("figcaption", hint, " Cells with a slash are outside the bound.");
  const resting = caption.textContent;

  function point(event) {
    const box = event.currentTarget.getBoundingClientRect();
    const cell = (share, size) => Math.max(0, Math.min(size - 1, Math.floor(share * size)));
    const y = cell((event.clientY - box.top) / box.height, height);
    const x = cell((event.clientX - box.left) / box.width, width);
    const span = ({ noun, size, step }, at) => {
      const name = (n) => (noun === "row" && profile.shape.length > 2 ? placeOfRow(profile.shape, n) : n);
      const [first, last] = [at * step, Math.min(size, (at + 1) * step) - 1].map(name);
      return first === last ? `${noun} ${first}` : `${noun}s ${first} to ${last}`;
    };
    const level = parseInt(profile.heat_map[y][x], 36);
    fill(caption, h("b", sentence(`${span(down, y)}, ${span(across, x)}: ${levelName(level)}`)));
  }

  const ticks = (name, { noun, size }) =>
    h(`.ticks.${name}`, h("span", 0), size > 1 && [h("span.noun", noun), h("span", size - 1)]);
  const label = `Heat map of ${plural(down.size, down.noun)} by ${plural(across.size, across.noun)}`;
  const events = { onpointermove: point, onpointerleave: () => fill(caption, resting) };
  return h(
    "figure.heat",
    h(
      ".plot",
      { "--rows": height, "--columns": width },
      ticks("down", down),
      h(".map", { role: "img", "aria-label": label, ...events }, cells(profile, true)),
      ticks("across", across),
    ),
    caption,
  );
}

// It is the heat map's legend too. Heights are logarithmic, so that a single element shows.
function histogram(profile) {
  const counts = Array.from({ length: NOT_FINITE + 1 }, (_, level) => profile.histogram[level] ?? 0);
  const tallest = Math.log(3 * Math.max(...counts));
  const brief = new Intl.NumberFormat("en-US", { notation: "compact" });
  const bars = counts.map((n, level) => {
    const title = `${plural(n, "element")}: ${levelName(level)}`;
    const end = { 0: "0", [NOT_FINITE]: "NaN" }[level];
    return h(
      `.bin${level > BOUND ? ".outside" : ""}${level === BOUND ? ".bound" : ""}`,
      { title, "--paint": paint(level), "--height": n && Math.log(3 * n) / tallest },
      n > 0 && [h("span.n", brief.format(n)), h(".bar")],
      h(".swatch"),
      end ? h("span.tick.end", end) : level % 2 === 0 && h(`span.tick${level % 4 ? "" : ".minor"}`, EDGES[level]),
    );
  });
  const total = counts.reduce((a, b) => a + b);
  const outside = counts.slice(BOUND + 1).reduce((a, b) => a + b);
  const text = `${outside ? count(outside) : "None"} of ${plural(total, "element")} outside`;
  return h(
    "figure.histogram",
    h(".bins", { role: "img", "aria-label": `Histogram. ${text}` }, bars),
    h("figcaption", `${text}. Error in units of the bound; both axes are logarithmic.`),
  );
}
