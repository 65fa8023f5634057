// The page below the filters is a list of sections, and a script adds one like this:
//
//   section({
//     id: "slowest",
//     title: "Slowest",                            // for its link at the top
//     present: rows.some(isSlow),                  // a report with nothing for it goes without
//     draw: (some) => [heading("Slowest"), ...],   // `some` are the rows that pass the filters
//   });
//
// `draw` runs again when one of the view's keys in `follows` changes: by default, a filter. A button
// opens a method with `explore({ method: row.key })`. One with a unique "data-focus" keeps the focus
// when it is drawn anew.

const sections = [];

function section({ id, title, present = true, follows = FILTERS, draw }) {
  if (!present) return;
  const node = h("section", { id, "aria-label": title, tabindex: -1 });
  const onclick = (event) => (event.preventDefault(), goTo(node));
  byId("main").append(node);
  byId("sections").append(h("a", { href: `#${id}`, onclick }, title));
  sections.push({ node, follows, draw });
}

const focusedName = () => document.activeElement?.dataset.focus;

function focusOn(name) {
  if (name) document.querySelector(`[data-focus="${CSS.escape(name)}"]`)?.focus({ preventScroll: true });
}

function keepingFocus(redraw) {
  const name = focusedName();
  redraw();
  if (document.activeElement === document.body) focusOn(name);
}

function drawSections(chosen) {
  const some = filtered();
  for (const { node, draw } of chosen) fill(node, draw(some));
}

const expanded = new Set();

// The first few `items` of the section `id`, and a button for the rest.
function abridge(id, items, most, text = `Show all ${count(items.length)}`) {
  if (items.length <= most) return [items];
  const open = expanded.has(id);
  function onclick() {
    expanded[open ? "delete" : "add"](id);
    keepingFocus(() => drawSections(sections.filter(({ node }) => node.id === id)));
    if (open) document.activeElement.scrollIntoView({ block: "nearest" });
  }
  const button = h("button.more", { onclick, "aria-expanded": open, "data-focus": `more ${id}` }, open ? "Show fewer" : text);
  return [open ? items : items.slice(0, most), button];
}

const nothingMatches = () => h("p.quiet", "Nothing here matches these filters.");
