// Starting the page, and redrawing what a change of view touches.

let shown = false;

function show(next) {
  const [old, first] = [view, !shown];
  const moved = (keys) => first || keys.some((key) => old[key] !== next[key]);
  [view, shown] = [next, true];
  keepingFocus(() => {
    if (moved(FILTERS)) drawFilters();
    drawSections(sections.filter(({ follows }) => moved(follows)));
    if (!byId("methods")) return;
    if (moved([...FILTERS, ...SCOPE])) drawList();
    drawMethod();
  });
  drawNotice(view);
}

fill(byId("tools"), copyButton("Copy link", () => linkTo(view)), themeButton());
drawOutcome();
byId("page").hidden = false;
setUpFilters();
arrive(null);
addEventListener("popstate", (event) => arrive(event.state));
