// Each menu is { name, title, tests }, with a test for each of its choices.
function menusFor({ claims, runs, labels }) {
  const right = (claim, run) => claim.label && claim.answers[run].label === claim.label;
  const wrong = (claim, run) => claim.label && !right(claim, run);
  const outcomes = runs.flatMap((name, run) => {
    const cutOff = (claim) => claim.answers[run].draws.some((draw) => draw.cutOff);
    return [
      [`${name} wrong`, (claim) => wrong(claim, run)],
      [`${name} right`, (claim) => right(claim, run)],
      [`${name} gave no answer`, (claim) => !claim.answers[run].label],
      claims.some(cutOff) && [`${name} was cut off`, cutOff],
      run && [`${name} right, ${runs[0]} wrong`, (claim) => right(claim, run) && wrong(claim, 0)],
      run && [`${name} wrong, ${runs[0]} right`, (claim) => wrong(claim, run) && right(claim, 0)],
    ].filter(Boolean);
  });
  const facets = facetNames(claims).map((facet) => {
    const values = [...new Set(claims.flatMap((claim) => facetValues(claim, facet)))];
    values.sort(new Intl.Collator("en", { numeric: true }).compare);
    return [`by.${facet}`, facet, values.map((value) => [value, (claim) => facetValues(claim, facet).includes(value)])];
  });
  const golds = labels.map((label) => [label, (claim) => claim.label === label]);
  return [["outcome", "outcome", outcomes], ["gold", "gold label", golds], ...facets]
    .map(([name, title, choices]) => ({ name, title, tests: new Map(choices) }));
}

const facetNames = (claims) => [...new Set(claims.flatMap((claim) => Object.keys(claim.facets)))];
const facetValues = (claim, facet) => (Object.hasOwn(claim.facets, facet) ? claim.facets[facet] : []);
const searchable = (text) => text.normalize("NFKC").toLowerCase();

function mentions(claim, word) {
  const replies = () => claim.answers.flatMap(({ draws }) => draws.flatMap((draw) => [draw.text, draw.reasoning]));
  claim.words ??= searchable([claim.id, claim.text, claim.caption, ...replies()].join("\n"));
  return claim.words.includes(word);
}

function matchingClaims(claims, menus, view) {
  const tests = [
    view.claim && ((claim) => claim.id === view.claim),
    ...menus.map((menu) => menu.tests.get(view[menu.name])),
    ...searchable(view.search ?? "").split(/\s+/).map((word) => word && ((claim) => mentions(claim, word))),
  ].filter(Boolean);
  return claims.filter((claim) => tests.every((test) => test(claim)));
}
