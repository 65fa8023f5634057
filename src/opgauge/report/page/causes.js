// A card for each cause, or for what else the methods that don't pass have in common.

const FIRST_CAUSES = 6;

// What a group of results has in common, in a sentence.
function gist(topic, some, example) {
  const { causes = [], message } = example.details;
  const reasons = [...new Set(some.map((row) => row.details.expected?.reason))];
  const reason = topic.cause ? reasons.length === 1 && reasons[0] : topic.reason;
  const finding = causes.find((cause) => cause.id === topic.cause && cause.node === topic.node);
  const text = finding ? `It ${finding.text}.` : (topic.meaning ?? (message !== topic.title && message));
  return reason || (text && sentence(text));
}

// The engines of some results, with their counts, and how many of them are known.
function whose(some) {
  const known = tagged(some, "known").length;
  return h(
    "span.who",
    [...groupBy(some, (row) => [row.engine.name])].map(([name, own]) => h("span", name, " ", h("b", count(own.length)))),
    known > 0 && badge("known", known === some.length ? "known" : `${count(known)} known`),
  );
}

function causeCard([topic, some]) {
  const example = clearest(some);
  const { profile } = example.details;
  const ops = [...groupBy(some, (row) => [row.package.op])].map(([op, own]) => {
    const schemes = [...new Set(own.map((row) => row.package.scheme))];
    return schemes.length === 1 ? `${op} ${schemes[0]}`.trim() : op;
  });
  return h(
    `button.card.${topic.verdict}`,
    { onclick: () => explore({ topic: topic.key, method: example.key }), "data-focus": topic.key },
    h(
      "span.words",
      h("span.title", sign(topic.verdict), h("b", topic.cause ?? topic.title)),
      h("span.ops", someOf(ops, 2)),
      topic.node && h("span.node", `in node ${topic.node}`),
      h("span.text", gist(topic, some, example)),
      whose(some),
    ),
    h("span.side", h("span.kind", topic.kind ?? topic.verdict), profile && cells(profile, false)),
  );
}

// The words on the cards that a newcomer can't guess.
function legend(some) {
  const has = (verdict) => some.some((row) => row.verdict === verdict);
  return hint(
    has("differs") && [h("b", "Differs"), `: another sound convention${report.strict ? "" : ", which does not fail the run"}. `],
    has("inconclusive") && [h("b", "Inconclusive"), ": neither right nor wrong is shown. "],
    tagged(some, "known").length > 0 && [h("b", "Known"), ": already in the expectation file or the baseline."],
  );
}

function drawCauses(some) {
  const hasCard = (row) => !row.hunted && !isAudited(row) && (isFinding(row) || row.tags.includes("failing"));
  const notable = some.filter(hasCard);
  const rank = ([topic, own]) => (own[0].tags.includes("failing") ? 0 : 10) + VERDICTS.indexOf(topic.verdict);
  const groups = [...groupBy(notable, (row) => row.topics)];
  groups.sort((a, b) => rank(a) - rank(b) || b[1].length - a[1].length);
  const [shown, more] = abridge("causes", groups, FIRST_CAUSES);
  const none = rows.some(hasCard) ? nothingMatches() : h("p.quiet", "No method differs or fails.");
  return [heading("Causes", legend(notable), more), shown.length ? h(".cards", shown.map(causeCard)) : none];
}

section({ id: "causes", title: "Causes", present: rows.some((row) => !row.hunted && !isAudited(row)), draw: drawCauses });
