// How many elements are at each level of error.

const brief = new Intl.NumberFormat("en-US", { notation: "compact" });

// It is the heat map's legend too. Heights are logarithmic, so that a single element shows.
function histogram(profile) {
  const counts = Array.from({ length: NOT_FINITE + 1 }, (_, level) => profile.histogram[level] ?? 0);
  const tallest = Math.log(3 * Math.max(...counts));
  const inWords = (n, level) => `${plural(n, "element")}: ${levelName(level)}`;
  const bars = counts.map((n, level) => {
    const end = { 0: "0", [NOT_FINITE]: "NaN" }[level];
    return h(
      `.bin${level > BOUND ? ".outside" : ""}${level === BOUND ? ".bound" : ""}`,
      { title: inWords(n, level), "--paint": paint(level), "--height": n && Math.log(3 * n) / tallest },
      n > 0 && [h("span.n", brief.format(n)), h(".bar")],
      h(".swatch"),
      end ? h("span.tick.end", end) : level % 2 === 0 && h(`span.tick${level % 4 ? "" : ".minor"}`, EDGES[level]),
    );
  });
  const total = counts.reduce((a, b) => a + b);
  const outside = counts.slice(BOUND + 1).reduce((a, b) => a + b);
  const text = `${outside ? count(outside) : "None"} of ${plural(total, "element")} outside`;
  const spoken = counts.map((n, level) => n && inWords(n, level)).filter(Boolean).join("; ");
  return h(
    "figure.histogram",
    h(".bins", { role: "img", "aria-label": `Histogram. ${spoken}` }, bars),
    h("figcaption", `${text}. Error in units of the bound; both axes are logarithmic.`),
  );
}
