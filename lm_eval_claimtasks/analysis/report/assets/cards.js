const NO_ANSWER = "no answer";
const WIDEST_COLUMN = 40;

// The text as it is, with its columns lined up and the cells that differ from `twin`'s marked.
function tableText(text, twin) {
  const cells = (table) => table.split("\n").map((line) => line.split(/(?<=\|)/));
  const [rows, others] = [cells(text), cells(twin ?? text)];
  const widths = [];
  for (const row of rows) row.slice(0, -1).forEach((cell, n) => (widths[n] = Math.max(widths[n] ?? 0, cell.length)));
  const lines = rows.flatMap((row, line) => [
    ...row.map((cell, n) => {
      const style = n + 1 < row.length ? `min-width: ${Math.min(widths[n], WIDEST_COLUMN)}ch` : "";
      return make("span", { style }, ...markedWords(cell, rows.length === others.length ? others[line][n] : cell));
    }),
    "\n",
  ]);
  const node = make("pre", { className: widths.length ? "columns" : "" });
  for (const part of lines.slice(0, -1)) node.append(part);
  return node;
}

function markedWords(text, other = "") {
  if (text === other) return [text];
  const [words, others] = [text, other].map((each) => each.split(/(\s+)/));
  if (words.length !== others.length) return [make("mark", {}, text)];
  return words.map((word, n) => (word === others[n] ? word : make("mark", {}, word)));
}

function evidence(item, claim, runs) {
  const only = item.runs && `given only to ${item.runs.map((run) => runs[run]).join(" and ")}`;
  const isImage = item.kind === "image";
  const body = isImage ? picture(item, `${claim.id}, ${item.title.toLowerCase()}`)
    : item.kind === "table" ? tableText(item.value, item.twin)
    : make("pre", { className: "prose" }, item.value);
  const caption = make("figcaption", {}, item.title, only && ` (${only})`, isImage && pictures[item.value] && ". Select it for full size.");
  return make("figure", { className: item.kind }, caption, body);
}

function reply({ text, reasoning, failed }) {
  if (failed) return [note("The request failed, and counts as wrong.")];
  const thinking = reasoning && folded("Reasoning", make("pre", { className: "reasoning" }, reasoning));
  if (text) return [thinking, make("pre", { className: "reply" }, text)];
  return thinking ? [Object.assign(thinking, { open: true }), note("Nothing came after the reasoning.")] : [note("The reply is empty.")];
}

function votes(answer) {
  const labels = (answer.votes ?? []).map((label) => label ?? NO_ANSWER);
  const tallies = [...new Set(labels)].map((label) => [labels.filter((each) => each === label).length, label]);
  return tallies.sort((a, b) => b[0] - a[0]).map((tally) => tally.join(" ")).join(", ");
}

const promptOf = (answer, texts) => answer.prompt?.map((index) => texts[index]).join("");

// In prompts, a model's special tokens are broken up by a zero-width space.
function leavesOut(prompt, text) {
  const plain = (each) => each.replaceAll("\u200b", "");
  return prompt && !plain(prompt).includes(plain(text));
}

function answerOf(claim, answer, name, texts) {
  const { label, draws, filtered, prompt, imageSide } = answer;
  const [outcome, sign] = !claim.label ? ["", ""] : label === claim.label ? ["right", "✓ "] : ["wrong", "✗ "];
  const cut = draws.filter((draw) => draw.cutOff).length;
  const several = draws.length > 1;
  const drawTitle = (draw, n) => `Draw ${n + 1}: ${draw.label ?? NO_ANSWER}${draw.cutOff ? ", cut off" : ""}`;
  return box("answer",
    make("p", {}, make("b", {}, name), ": ", tag(outcome, sign + (label ?? NO_ANSWER)), " ",
      cut && tag("warning", `${several ? `${cut} of ${draws.length} ` : ""}cut off at the token limit`)),
    answer.votes && note(`Votes: ${votes(answer)}`),
    imageSide && note(`It got the images at ${count(imageSide)} pixels at most.`),
    ...draws.flatMap((draw, n) => (several ? folded(drawTitle(draw, n), ...reply(draw)) : reply(draw))),
    filtered !== null && box("filtered", note("What the filter left:"), make("pre", {}, filtered)),
    prompt && folded("Prompt", make("pre", { className: "prompt" }, promptOf(answer, texts))));
}

// One claim, or the halves of a pair. What the halves share is shown once.
function card(group, matching, { key, runs, texts, pairFacet }) {
  const isPair = group.length > 1;
  const split = (partsOf) => {
    const lists = group.map(partsOf);
    const known = lists.map((parts) => new Set(parts.map((part) => JSON.stringify(part))));
    const isShared = (part) => known.every((parts) => parts.has(JSON.stringify(part)));
    return (half) => (half === undefined ? lists[0].filter(isShared) : lists[half].filter((part) => !isShared(part)));
  };
  const [text, caption] = ["text", "caption"].map((field) => split((claim) => [claim[field]].filter(Boolean)));
  const facets = split((claim) => Object.entries(claim.facets).sort(([a], [b]) => (b === pairFacet) - (a === pairFacet)));
  const items = split((claim) => claim.evidence);
  const withheld = (each, claim) => {
    const names = runs.filter((_, run) => leavesOut(promptOf(claim.answers[run], texts), each));
    return names.length ? ` (not given to ${names.join(" or ")})` : "";
  };
  const head = (half) => [
    ...text(half).map((each) => make("p", { className: "claim" }, each)),
    box("facets", ...facets(half).map(([name, values]) => tag(name === pairFacet ? "edit" : "", `${name}: ${values.join(", ")}`))),
    ...caption(half).map((each) => make("p", { className: "caption" }, make("small", {}, `Caption${withheld(each, group[half ?? 0])}: ${each}`))),
  ];
  const given = (half) => box("given", ...items(half).map((item) => evidence(item, group[half ?? 0], runs)));
  const gold = (claim) => make("p", { className: "gold" },
    make("a", { href: address.link(key, { claim: claim.id }), title: "A link to this claim" }, claim.id),
    " Gold: ", make("b", {}, claim.label ?? "none"), " ",
    !matching.has(claim) && tag("warning", "partner: does not match the filters"));
  const answers = (claim) => box("answers", ...claim.answers.map((each, run) => answerOf(claim, each, runs[run], texts)));
  const [first] = group;
  const images = first.evidence.filter((item) => item.kind === "image");
  const remarks = [...new Set(images.map(aboutChanges))].filter(Boolean).map(note);
  if (!isPair) {
    const layout = first.evidence.length && images.length < 2 ? "beside" : "above";
    return make("article", {}, gold(first), ...head(), ...remarks, box(layout, given(), answers(first)));
  }
  const halves = group.map((claim, half) =>
    box(matching.has(claim) ? "half" : "half partner", gold(claim), ...head(half), given(half), answers(claim)));
  return make("article", {}, ...head(), given(), ...remarks, box("beside", ...halves));
}
