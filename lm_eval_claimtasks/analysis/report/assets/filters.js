// A filter menu is { name, title, choices }. `name` is its name in the address, and `choices` maps
// each choice to a test of a claim. The order menu maps each choice to a sort key instead.
const facetNames = (claims) => [...new Set(claims.flatMap((claim) => Object.keys(claim.facets)))];
const facetValues = (claim, facet) => (Object.hasOwn(claim.facets, facet) ? claim.facets[facet] : []);

function outcomeMenu({ claims, runs }) {
  const choices = new Map();
  const offerIfAny = (choice, test) => {
    if (claims.some(test)) choices.set(choice, test);
  };
  runs.forEach(({ name }, run) => {
    const draws = (claim) => claim.answers[run]?.draws ?? [];
    const turns = (claim) => (claim.answers[run] ? turnsOf(claim.answers[run]) : []);
    choices.set(`${name} wrong`, (claim) => isWrong(claim, run));
    choices.set(`${name} right`, (claim) => isRight(claim, run));
    choices.set(`${name} gave no answer`, (claim) => claim.answers[run]?.label === null);
    offerIfAny(`${name} was cut off`, (claim) => draws(claim).some((draw) => draw.cutOff));
    offerIfAny(`${name} needed a follow-up`, (claim) => draws(claim).some((draw) => draw.followUp));
    offerIfAny(`${name} had a failed request`, (claim) => turns(claim).some((turn) => turn.failed));
    if (run > 0) {
      choices.set(`${name} right, ${runs[0].name} wrong`, (claim) => isRight(claim, run) && isWrong(claim, 0));
      choices.set(`${name} wrong, ${runs[0].name} right`, (claim) => isWrong(claim, run) && isRight(claim, 0));
    }
  });
  const inEveryRun = (claim) => !claim.answers.includes(null);
  if (!claims.every(inEveryRun)) choices.set("in every run", inEveryRun);
  return { name: "outcome", title: "outcome", choices };
}

function goldMenu({ labels }) {
  const choices = new Map(labels.map((label) => [label, (claim) => claim.label === label]));
  return { name: "gold", title: "gold label", choices };
}

function sourceMenu({ claims, runs }) {
  const choices = new Map();
  runs.forEach(({ name }, run) => {
    const sourceOf = (claim) => claim.answers[run]?.source;
    const sources = new Set(claims.map(sourceOf));
    sources.delete(undefined);
    for (const source of [...sources].sort()) {
      choices.set(runs.length > 1 ? `${name}: ${source}` : source, (claim) => sourceOf(claim) === source);
    }
  });
  return { name: "source", title: "label source", choices };
}

function facetMenu(claims, facet) {
  const values = [...new Set(claims.flatMap((claim) => facetValues(claim, facet)))];
  values.sort(new Intl.Collator("en", { numeric: true }).compare);
  const choices = new Map(values.map((value) => [value, (claim) => facetValues(claim, facet).includes(value)]));
  return { name: `by.${facet}`, title: facet, choices };
}

function filterMenus(section) {
  const facets = facetNames(section.claims).map((facet) => facetMenu(section.claims, facet));
  return [outcomeMenu(section), goldMenu(section), sourceMenu(section), ...facets];
}

// The probability of a wrong label. Errors without one follow those, and all other claims come last.
function errorConfidence(claim, run) {
  if (!isWrong(claim, run)) return -2;
  const answer = claim.answers[run];
  const probabilities = new Map(answer.probabilities);
  if (probabilities.has(answer.label)) return probabilities.get(answer.label);
  // On three labels, a predictions file has only the supporting label's probability.
  const gold = goldFor(claim, answer);
  return answer.label !== null && probabilities.has(gold) ? 1 - probabilities.get(gold) : -1;
}

function orderMenu({ claims, runs }) {
  const choices = new Map();
  runs.forEach(({ name }, run) => {
    if (!claims.some((claim) => claim.answers[run]?.probabilities)) return;
    const choice = runs.length > 1 ? `${name}: most confident errors first` : "most confident errors first";
    choices.set(choice, (claim) => errorConfidence(claim, run));
  });
  return { name: "order", title: "order", choices };
}

function matchingClaims(claims, menus, view) {
  const tests = searchTerms(view.search ?? "").map((term) => (claim) => mentions(claim, term));
  if (view.claim) tests.push((claim) => claim.id === view.claim);
  for (const { name, choices } of menus) {
    if (choices.has(view[name])) tests.push(choices.get(view[name]));
  }
  return claims.filter((claim) => tests.every((test) => test(claim)));
}

// A sentence for each part of a link that no menu offers.
function unknownParts(menus, view) {
  const sentences = [];
  for (const [name, value] of Object.entries(view)) {
    if (["search", "claim", "page"].includes(name)) continue;
    const menu = menus.find((each) => each.name === name);
    if (!menu) sentences.push(`Unknown filter “${name}” in the link, with the value “${value}”. It is ignored.`);
    else if (!menu.choices.has(value)) sentences.push(`Unknown ${menu.title} “${value}” in the link. It is ignored.`);
  }
  return sentences;
}
