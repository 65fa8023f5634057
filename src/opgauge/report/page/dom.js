// Building elements. A string only ever becomes a text node or an attribute's value.

const byId = (id) => document.getElementById(id);

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

// h("button.chip", {onclick, title}, "text"). A property named "--x" is a CSS variable.
function h(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  const node = ["svg", "path"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag || "div");
  node.classList.add(...classes);
  for (const [key, value] of Object.entries(rest[0]?.constructor === Object ? rest.shift() : {})) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (key.startsWith("--")) node.style.setProperty(key, value);
    else if (value != null) node.setAttribute(key, value);
  }
  return fill(node, rest);
}

// The nearest index of a list with `length` items.
const clamp = (at, length) => Math.max(0, Math.min(length - 1, at));
const count = new Intl.NumberFormat("en-US").format;
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const sentence = (text) => capital(text) + (/[.\n]/.test(text.at(-1)) ? "" : ".");

// JSON has "nan", "inf" and "-inf" as strings.
function number(value, digits = 3) {
  if (value == null) return "–";
  if (typeof value === "string") return { nan: "NaN", inf: "∞", "-inf": "-∞" }[value];
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 10 ** Math.max(digits, 4)))
    return value.toExponential(digits - 1).replace(/\.?0*e\+?/, "e");
  return String(Number(value.toPrecision(digits)));
}

function groupBy(items, keysOf) {
  const groups = new Map();
  for (const item of items)
    for (const key of keysOf(item)) (groups.get(key) ?? groups.set(key, []).get(key)).push(item);
  return groups;
}

function table(header, rows) {
  const line = ([name, ...cells]) =>
    h("tr", h("th", { scope: "row" }, name), cells.map((cell) => h("td", cell)));
  const head = header && h("thead", h("tr", header.map((cell) => h("th", { scope: "col" }, cell))));
  return h("table.figures", head, h("tbody", rows.filter(Boolean).map(line)));
}

const heading = (title, ...rest) => h(".heading", h("h2", title), rest);
const hint = (...text) => h("span.quiet", text);

// Pairs of a term and what it holds. Those that hold nothing are left out.
const definitions = (pairs) =>
  h("dl", pairs.filter((pair) => pair?.[1]).map(([term, text]) => [h("dt", term), h("dd", text)]));

// "a, b, c and 2 more"
function someOf(names, most = 3) {
  const all = [...new Set(names)];
  return all.slice(0, most).join(", ") + (all.length > most ? ` and ${all.length - most} more` : "");
}

// A page that is served over plain HTTP has no clipboard. There the text is shown, selected.
function copyButton(label, textOf) {
  const button = h("button.copy", { "aria-live": "polite" }, label);
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(textOf());
      fill(button, "Copied");
      setTimeout(() => fill(button, label), 2000);
    } catch {
      const field = h("input.to-copy", { readonly: "", value: textOf(), "aria-label": "Copy this" });
      field.addEventListener("blur", () => setTimeout(() => field.remove(), 200)); // after a click lands
      button.after(field);
      field.focus();
      field.select();
    }
  });
  return button;
}
