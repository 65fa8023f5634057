// Arriving by a link, a reload or the Back button. A link may have been made for another report.

// What `wanted` names and this report does not have.
function lacking(wanted) {
  const among = (list, field) => (name) => list.some((item) => item[field] === name);
  const names = [
    ["method", [wanted.method], (key) => rowsByKey.has(key)],
    ["engine", [wanted.engine, wanted.column], among(report.engines, "name")],
    ["package", [wanted.package], among(report.packages, "name")],
    ["finding", [wanted.topic], among(report.topics, "key")],
    ["verdict", chosenVerdicts(wanted), (verdict) => VERDICTS.includes(verdict)],
    ["result with the status", [wanted.tag], (tag) => tagged(rows, tag).length],
  ];
  return names.flatMap(([noun, given, has]) =>
    [...new Set(given)].filter((name) => name && !has(name)).map((name) => `no ${noun} “${name}”`),
  );
}

// The same method under other engines, or else methods of the same name.
function standIns(key) {
  const twins = rows.filter((row) => key.endsWith(`/${row.package.name}/${row.method}`));
  return (twins.length ? twins : rows.filter((row) => key.endsWith(`/${row.method}`))).slice(0, 6);
}

function drawNotice(wanted, remark) {
  const [notice, lacks] = [byId("notice"), lacking(wanted)];
  notice.hidden = !lacks.length && !remark;
  if (notice.hidden) return;
  const others = rowsByKey.has(wanted.method) ? [] : standIns(wanted.method);
  const onclick = () => (change(cleared(VIEW)), goTo(sections[0].node));
  fill(
    notice,
    h("p", lacks.length > 0 && h("b", `This report has ${lacks.join(" and ")}. `), remark ?? "The link may be for another run."),
    !remark &&
      h(
        ".twins",
        others.map((row) => linkToRow(row, `${row.engine.name} · ${row.package.name} · ${row.method}`)),
        h("button.chip", { onclick }, "Show the whole report"),
      ),
  );
  (remark ? byId("methods") : byId("main")).prepend(notice);
}

// An entry of the history that the page has seen has a `state`, and the browser scrolls back to
// its place. One without is a link that was just opened or pasted, whose subject must come into sight.
function arrive(state) {
  const wanted = readView();
  const row = rowsByKey.get(wanted.method);
  const hidden = row && !listedIn(wanted).includes(row);
  lastGesture = undefined;
  show(hidden ? { ...cleared(VIEW), method: row.key } : wanted);
  if (hidden) drawNotice(wanted, "The link's filters would hide its method, so they are left off.");
  if (state) return focusOn(state.focus);
  writeHistory("replaceState", {});
  const named = sections.find(({ node }) => `#${node.id}` === location.hash);
  if (!row && !byId("notice").hidden) goTo(byId("notice"));
  else if (row || SCOPE.some((key) => view[key])) revealMethod();
  else if (named) goTo(named.node);
  else scrollTo(0, 0);
}
