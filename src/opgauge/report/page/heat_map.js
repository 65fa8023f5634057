// The heat map of a profile. judge/profile.py defines the levels.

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

// The elements that the cells from `first` to `last` cover. A cell is [y, x].
function covered(profile, first, last = first) {
  const span = ({ noun, size, step }, axis) => {
    const name = (n) => (noun === "row" && profile.shape.length > 2 ? placeOfRow(profile.shape, n) : n);
    const [from, to] = [first[axis] * step, Math.min(size, (last[axis] + 1) * step) - 1].map(name);
    return from === to ? `${noun} ${from}` : `${noun}s ${from} to ${to}`;
  };
  return axes(profile).map(span).join(", ");
}

// What the picture shows, in words.
function overview(profile, outside) {
  const [down, across] = axes(profile);
  const covers = [down, across].filter((axis) => axis.step > 1).map((a) => plural(Math.min(a.step, a.size), a.noun));
  if (down.noun === "row" && profile.calls > 1) covers.push(plural(profile.calls, "call"));
  const corner = (pick) => [0, 1].map((axis) => pick(...outside.map((cell) => cell[axis])));
  return [
    covers.length ? `Each cell shows the worst of ${covers.join(" × ")}. ` : "Each cell is one element. ",
    outside.length
      ? `Those with a slash are outside the bound: within ${covered(profile, corner(Math.min), corner(Math.max))}.`
      : "All are inside the bound.",
  ].join("");
}

const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1], Home: [0, -Infinity], End: [0, Infinity] };

// A pointer, a finger or the keys put a cursor on a cell, and the line below the map reads it out.
function heatMap(profile) {
  const [down, across] = axes(profile);
  const [height, width] = [profile.heat_map.length, profile.heat_map[0]?.length ?? 1];
  const levelAt = ([y, x]) => parseInt(profile.heat_map[y][x], 36);
  const all = profile.heat_map.flatMap((line, y) => [...line].map((_, x) => [y, x]));
  const outside = all.filter((cell) => levelAt(cell) > BOUND);
  const help = `Point at a cell or use the arrow keys${outside.length ? "; N goes to the next one outside" : ""}.`;
  const [cursor, reading] = [h(".cursor", { hidden: "" }), h("span.reading", { role: "status" }, help)];
  let at = all.reduce((worst, cell) => (levelAt(cell) > levelAt(worst) ? cell : worst), [0, 0]);

  function read([y, x]) {
    at = [clamp(y, height), clamp(x, width)];
    cursor.hidden = false;
    cursor.style.translate = `${100 * at[1]}% ${100 * at[0]}%`;
    fill(reading, h("b", sentence(`${covered(profile, at)}: ${levelName(levelAt(at))}`)));
  }

  function rest() {
    cursor.hidden = true;
    fill(reading, help);
  }

  function point({ currentTarget, clientX, clientY }) {
    const box = edges(currentTarget);
    read([((clientY - box.top) / box.height) * height, ((clientX - box.left) / box.width) * width].map(Math.floor));
  }

  function onkeydown(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const move = MOVES[event.key];
    if (move) read([at[0] + move[0], at[1] + move[1]]);
    else if (event.key.toLowerCase() !== "n" || !outside.length) return;
    else read(outside.find(([y, x]) => y * width + x > at[0] * width + at[1]) ?? outside[0]);
    event.preventDefault();
    reading.scrollIntoView({ block: "nearest" });
  }

  const ticks = (name, { noun, size }) =>
    h(`.ticks.${name}`, h("span", 0), size > 1 && [h("span.noun", noun), h("span", size - 1)]);
  const label = `Heat map of ${plural(down.size, down.noun)} by ${plural(across.size, across.noun)}`;
  const events = {
    onpointermove: point,
    onpointerdown: point,
    onpointerleave: (event) => event.pointerType === "mouse" && rest(), // a finger leaves as it lifts
    onfocus: () => read(at),
    onblur: rest,
    onkeydown,
  };
  return h(
    "figure.heat",
    h(
      ".plot",
      { "--rows": height, "--columns": width },
      ticks("down", down),
      h(".map", { role: "application", tabindex: 0, "aria-label": label, ...events }, cells(profile, true), cursor),
      ticks("across", across),
    ),
    h("figcaption", overview(profile, outside), " ", reading),
  );
}
