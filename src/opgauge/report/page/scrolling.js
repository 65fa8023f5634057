// Where the page scrolls to, and when it must not.

// For the keyboard as well as the eye: Tab goes on from there.
function goTo(node) {
  node.scrollIntoView();
  node.focus({ preventScroll: true });
}

const edges = (node) => node.getBoundingClientRect();

// Redrawing changes the sections' heights. The one that fills most of the screen stays where it is,
// and so do the filters, in which the reader may be typing.
function holdingStill(redraw) {
  const [main, filters] = [byId("main"), edges(byId("filters"))];
  const inSight = (node) => Math.min(edges(node).bottom, innerHeight) - Math.max(edges(node).top, filters.bottom);
  const [held] = sections.map(({ node }) => node).sort((a, b) => inSight(b) - inSight(a));
  const [before, top] = [scrollY, edges(held).top];
  // How far the page has slid under the filters, which stick to the top of a wide window.
  const slid = filters.bottom - edges(main).top;
  redraw();
  let target = before;
  if (slid > 1) {
    const shrunkAway = top + edges(held).height < innerHeight / 2;
    const wanted = shrunkAway ? Math.max(top, filters.bottom + 8) : top;
    target = Math.max(scrollY + edges(held).top - wanted, before - slid);
  }
  // A page that has become too short for that place is padded.
  main.style.minHeight = `${target + innerHeight - (edges(main).top + scrollY)}px`;
  scrollTo(scrollX, target);
}
