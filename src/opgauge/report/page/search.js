// Which results the words in the search box find.

// Names tell results apart. The kind of a cause is not among them, or "conv" would find a convention.
const namesOf = (row) =>
  (row.names ??= [row.key, row.verdict, ...row.topics.flatMap(({ cause, node }) => [cause, node])].join(" "));

const labelsOf = (row) => [row.verdict, ...row.tags, ...row.topics.map((topic) => topic.kind)];

// All that the page says of it in sentences.
function proseOf(row) {
  if (row.prose) return row.prose;
  const { causes = [], allowed = [], candidates = [], expected, arithmetic, ...own } = row.details;
  const findings = [causes, allowed, candidates].flat(2).map(({ id, text }) => [id, text]);
  const topics = row.topics.map((topic) => (topic.cause ? [topic.meaning, topic.fix] : topic.title));
  const said = [own.message, own.details, own.note, own.fallback, own.trigger, own.inputs, own.outgrown];
  const rules = [expected?.reason, arithmetic?.name, arithmetic?.rules];
  return (row.prose = [findings, topics, said, rules, row.tags.map((tag) => TAGS[tag])].flat(2).join(" "));
}

// A word matches from the start of a part of a name, so that f16 does not find bf16. Only a word
// that no name has is looked for in the sentences, where "int8" or "linear" would find too much.
function matcher(word) {
  const start = /^[a-z0-9]/.test(word) ? "(^|[^a-z0-9])" : "";
  const pattern = new RegExp(start + word.replace(/[^\w*]/g, "\\$&").replace(/\*+/g, "\\S*"), "i");
  const named = (row) => pattern.test(namesOf(row)) || labelsOf(row).includes(word);
  return VERDICTS.includes(word) || rows.some(named) ? named : (row) => pattern.test(proseOf(row));
}

let lastSearch = { query: "", found: rows };

// Those that have every word of `query`.
function search(query) {
  if (query !== lastSearch.query) {
    const matchers = query.toLowerCase().split(/[\s"]+/).filter(Boolean).map(matcher);
    lastSearch = { query, found: rows.filter((row) => matchers.every((matches) => matches(row))) };
  }
  return lastSearch.found;
}
