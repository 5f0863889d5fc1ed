// A card shows one claim, or both halves of a pair. What the halves share is shown once.

// The parts of a claim that stand above its answers, each as a list.
function partsOf(claim, pairFacet) {
  const facets = Object.entries(claim.facets);
  facets.sort(([a], [b]) => Number(b === pairFacet) - Number(a === pairFacet));
  return {
    texts: claim.text ? [claim.text] : [],
    captions: claim.caption ? [claim.caption] : [],
    facets,
    evidence: claim.evidence,
  };
}

// The parts that `other` has too, and the rest.
function splitParts(parts, other) {
  const shared = {};
  const own = {};
  for (const [kind, items] of Object.entries(parts)) {
    const others = new Set(other[kind].map((item) => JSON.stringify(item)));
    shared[kind] = items.filter((item) => others.has(JSON.stringify(item)));
    own[kind] = items.filter((item) => !others.has(JSON.stringify(item)));
  }
  return { shared, own };
}

function captionLine(caption, claim, { runs, texts }) {
  // In prompts, a model's special tokens are broken up by a zero-width space.
  const plain = (text) => text.replaceAll("\u200b", "");
  const without = runs.filter((_, run) => {
    const answer = claim.answers[run];
    return answer?.prompt && !plain(promptOf(answer, texts)).includes(plain(caption));
  });
  const title = without.length > 0 ? `Caption (not given to ${without.map((run) => run.name).join(" or ")}): ` : "Caption: ";
  return make("p", { className: "caption" }, make("small", {}, title, ...styled(caption)));
}

function heading(parts, claim, section) {
  const facetTag = ([name, values]) => tag(name === section.pairFacet ? "edit" : "", `${name}: ${values.join(", ")}`);
  return [
    ...parts.texts.map((text) => make("p", { className: "claim" }, text)),
    box("facets", ...parts.facets.map(facetTag)),
    ...parts.captions.map((caption) => captionLine(caption, claim, section)),
  ];
}

function goldLine(claim, matching, key) {
  const link = make("a", { href: address.link(key, { claim: claim.id }), title: "A link to this claim" }, claim.id);
  const line = make("p", { className: "gold" }, link, " Gold: ", make("b", {}, claim.label ?? "none"));
  if (!matching.has(claim)) line.append(" ", tag("warning", "partner: does not match the filters"));
  return line;
}

const answersBox = (claim, section) => box("answers", ...section.runs.map((_, run) => answerBox(claim, run, section)));
const imagesOf = (claim) => claim.evidence.filter((item) => item.kind === "image");

function changeNotes(claim) {
  const remarks = new Set(imagesOf(claim).map(aboutChanges));
  remarks.delete(null);
  return [...remarks].map(note);
}

function claimCard(claim, matching, section) {
  const parts = partsOf(claim, section.pairFacet);
  const needsWidth = imagesOf(claim).length > 1 || claim.evidence.some((item) => item.kind === "table");
  const layout = needsWidth || claim.evidence.length === 0 ? "above" : "beside";
  return make("article", {},
    goldLine(claim, matching, section.key),
    ...heading(parts, claim, section),
    ...changeNotes(claim),
    box(layout, evidenceBox(parts.evidence, claim, section.runs), answersBox(claim, section)));
}

function pairCard(pair, matching, section) {
  const [first, second] = pair.map((claim) => partsOf(claim, section.pairFacet));
  const split = [splitParts(first, second), splitParts(second, first)];
  const halves = pair.map((claim, n) =>
    box(matching.has(claim) ? "half" : "half partner",
      goldLine(claim, matching, section.key),
      ...heading(split[n].own, claim, section),
      evidenceBox(split[n].own.evidence, claim, section.runs),
      answersBox(claim, section)));
  const { shared } = split[0];
  return make("article", {},
    ...heading(shared, pair[0], section),
    evidenceBox(shared.evidence, pair[0], section.runs),
    ...changeNotes(pair[0]),
    box("halves", ...halves));
}

function card(group, matching, section) {
  return group.length === 2 ? pairCard(group, matching, section) : claimCard(group[0], matching, section);
}
