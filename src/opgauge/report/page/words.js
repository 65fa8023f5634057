// The page's own terms, and what each means.

// The worst first. Each has a sign of its own, so that colour is never the only difference.
const SIGNS = { fail: "✕", error: "!", differs: "≈", inconclusive: "?", unsupported: "⊘", pass: "✓" };
const VERDICTS = Object.keys(SIGNS);
// What else may hold of a result, beside its verdict.
const TAGS = {
  failing: "fails the run",
  known: "known",
  fixed: "now passes",
  outgrown: "larger than expected",
  worse: "worse",
  other: "changed",
  better: "better",
  added: "added",
};

// Of verdicts and tags.
const MEANINGS = {
  fail: "The outputs are wrong: by a named fault, or in a way that nothing explains.",
  error: "The engine crashed, hung or raised an error, or the run was cut short. There was nothing to judge.",
  differs: "The outputs are outside the bound, but follow another sound convention. That fails only under --strict.",
  inconclusive: "This data can't tell right outputs from wrong ones. It is not a pass, and fails only under --strict.",
  unsupported: "It was not run: the engine declined it, or the package lacks the samples.",
  pass: "The outputs are as close to the expected values as rounding explains.",
  known: "The expectation file or the baseline already has this verdict, so it does not fail the run.",
  fixed: "It passes, though the expectation file says otherwise.",
  outgrown: "It is expected, but its error is above the ceiling in the expectation file.",
  worse: "Its verdict is worse than in the baseline, or its error far larger.",
  other: "It has another cause or verdict than in the baseline.",
  better: "Its verdict is better than in the baseline.",
  added: "The baseline does not have it.",
};

const GLOSSARY = {
  method: "One case of an op in one dtype. A package holds those of one op under one scheme of quantization.",
  reference: "The expected value: the package's graph worked out in float64, with the quantization that it records.",
  bound: "How far rounding alone can take an element from the reference. Each element has its own.",
  golden: "The result that was stored with the package, as a rule eager PyTorch's. It has rounding errors of its own.",
  precise: "The result in float64 with no activation quantized. Accuracy is measured from it.",
  "ratio rule": "A looser rule: the engine may be only a few times as far from precise as golden is.",
  resolution: "The smallest RMS error, as a share of the outputs, that would not have passed.",
  cost: "How much further from precise an engine's declared arithmetic is than golden. 6 dB is twice as far.",
  trigger: "The condition under which a hunt's finding fails, confirmed on fresh cases.",
};

const sign = (verdict) => h(`span.sign.${verdict}`, { role: "img", "aria-label": verdict }, SIGNS[verdict]);
const badge = (tag, text = TAGS[tag]) => h(`span.badge.${tag}`, { title: MEANINGS[tag] }, text);
