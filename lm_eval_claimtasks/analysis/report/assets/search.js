// The search box: words and "quoted phrases", all of which must occur.
const searchable = (text) => text.normalize("NFKC").toLowerCase().replace(/\s+/g, " ");

// A phrase that is still being typed has no closing quote.
function searchTerms(typed) {
  const matches = searchable(typed).matchAll(/["“”„]([^"“”„]*)["“”„]?|(\S+)/g);
  return [...matches].map(([, phrase, word]) => word ?? phrase.trim()).filter((term) => term !== "");
}

// Many claims share a table or a context, so each is prepared once.
const searchableEvidence = new Map();

function evidenceText({ value }) {
  if (!searchableEvidence.has(value)) searchableEvidence.set(value, searchable(withoutMarkup(value)));
  return searchableEvidence.get(value);
}

function searchableTexts(claim) {
  const answers = claim.answers.filter((answer) => answer !== null);
  const turns = answers.flatMap(turnsOf).flatMap((turn) => [turn.text, turn.reasoning ?? ""]);
  const own = [claim.id, claim.text, withoutMarkup(claim.caption), ...turns];
  const evidence = [...claim.evidence, ...answers.flatMap((answer) => answer.evidence ?? [])];
  return [...own.map(searchable), ...evidence.filter((item) => item.kind !== "image").map(evidenceText)];
}

function mentions(claim, term) {
  claim.searchable ??= searchableTexts(claim);
  return claim.searchable.some((text) => text.includes(term));
}
