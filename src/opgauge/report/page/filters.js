// The bar of filters.

function drawFilters() {
  const [groups, chosen] = [groupBy(candidates(), (row) => [row.verdict]), chosenVerdicts()];
  const chip = (verdict) => {
    const own = groups.get(verdict) ?? [];
    const pressed = chosen.includes(verdict);
    const next = pressed ? chosen.filter((other) => other !== verdict) : [...chosen, verdict];
    const onclick = () => refilter({ verdicts: next.join() });
    const known = tagged(own, "known").length;
    return h(
      `button.chip.${verdict}`,
      { onclick, title: MEANINGS[verdict], "aria-pressed": pressed, "data-focus": verdict },
      h("span.sign", { "aria-hidden": true }, SIGNS[verdict]),
      h("b", count(own.length)),
      ` ${verdict}`,
      known > 0 && h("small", known === own.length ? " known" : ` ${count(known)} known`),
    );
  };
  const occurs = (verdict) => chosen.includes(verdict) || rows.some((row) => row.verdict === verdict);
  fill(byId("verdicts"), VERDICTS.filter(occurs).map(chip));
  byId("engine").value = view.engine;
  byId("tag").value = view.tag;
  if (byId("search").value !== view.q) byId("search").value = view.q;
  byId("clear").disabled = !FILTERS.some((key) => view[key]);
}

function setUpFilters() {
  const select = (id, all, options) => {
    fill(byId(id), [["", all], ...options].map(([value, text]) => h("option", { value }, text)));
    byId(id).addEventListener("change", (event) => refilter({ [id]: event.target.value }));
  };
  const tags = Object.entries(TAGS).filter(([tag]) => tagged(rows, tag).length);
  select("engine", "All engines", report.engines.map(({ name }) => [name, name]));
  select("tag", "Any status", tags);
  byId("engine").hidden = report.engines.length < 2;
  byId("tag").hidden = tags.every(([tag]) => tag === "failing");
  byId("search").addEventListener("input", (event) => refilter({ q: event.target.value }, "typing"));
  byId("clear").addEventListener("click", () => {
    byId("search").focus({ preventScroll: true }); // the button is about to be disabled
    refilter(cleared(FILTERS));
  });
  // The bar may wrap, and what is scrolled to must clear it.
  const measure = () => document.documentElement.style.setProperty("--filters", `${byId("filters").offsetHeight}px`);
  new ResizeObserver(measure).observe(byId("filters"));
  measure();
}
