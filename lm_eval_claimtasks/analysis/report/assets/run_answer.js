// One run's answer to one claim. The answer is null if the run does not have the claim.
const NO_ANSWER = "no answer";

// Reversing a claim's two images also reverses its gold label, so an answer can have its own.
const goldFor = (claim, answer) => answer.gold ?? claim.label;

function isRight(claim, run) {
  const answer = claim.answers[run];
  return Boolean(answer && claim.label) && answer.label === goldFor(claim, answer);
}

const isWrong = (claim, run) => Boolean(claim.answers[run] && claim.label) && !isRight(claim, run);
const promptOf = (answer, texts) => answer.prompt.map((index) => texts[index]).join("");
const turnsOf = (answer) => answer.draws.flatMap((draw) => (draw.followUp ? [draw, draw.followUp] : [draw]));

// Such as "2 support, 1 refute".
function voteCounts(answer) {
  const counts = new Map();
  for (const vote of answer.votes ?? []) {
    const label = vote ?? NO_ANSWER;
    counts.set(label, (counts.get(label) ?? 0) + 1);
  }
  return [...counts].sort((a, b) => b[1] - a[1]).map(([label, votes]) => `${votes} ${label}`).join(", ");
}

function turnNodes({ text, reasoning, failed }, run) {
  if (failed) return [note("The request failed, and counts as wrong.")];
  const nodes = [];
  if (reasoning) {
    const thinking = folded("Reasoning", make("pre", { className: "reasoning" }, reasoning));
    thinking.open = !text || run.submission;
    nodes.push(thinking);
  }
  if (text) nodes.push(make("pre", { className: "reply" }, text));
  else if (!reasoning) nodes.push(note("The reply is empty."));
  return nodes;
}

function drawNodes(draw, run) {
  const nodes = turnNodes(draw, run);
  if (draw.followUp) {
    const question = note(run.followUpQuestion ? `Follow-up: ${run.followUpQuestion}` : "Follow-up:");
    const cutOff = draw.followUp.cutOff ? tag("warning", "follow-up cut off at the token limit") : null;
    nodes.push(box("follow-up", question, ...turnNodes(draw.followUp, run), cutOff));
  }
  return nodes;
}

function drawTitle(answer, n) {
  let title = `Draw ${n + 1}`;
  if (answer.votes?.length === answer.draws.length) title += `: ${answer.votes[n] ?? NO_ANSWER}`;
  if (answer.draws[n].followUp) title += ", with a follow-up";
  if (answer.draws[n].cutOff) title += ", cut off";
  if (answer.draws[n].failed) title += ", failed";
  return title;
}

function headline(claim, number, run) {
  const answer = claim.answers[number];
  const label = answer.label ?? NO_ANSWER;
  const line = make("p", {}, make("b", {}, run.name), ": ");
  if (isRight(claim, number)) line.append(tag("right", `✓ ${label}`));
  else if (isWrong(claim, number)) line.append(tag("wrong", `✗ ${label}`));
  else line.append(tag("", label));
  if (answer.source) line.append(" ", tag("source", `label source: ${answer.source}`));
  const cutOff = answer.draws.filter((draw) => draw.cutOff).length;
  if (cutOff > 0) {
    const howMany = answer.draws.length > 1 ? `${cutOff} of ${answer.draws.length} ` : "";
    line.append(" ", tag("warning", `${howMany}cut off at the token limit`));
  }
  return line;
}

function probabilityLine(answer) {
  const parts = answer.probabilities.map(([label, probability]) => `${label} ${(100 * probability).toFixed(1)}%`);
  return make("p", { className: "probabilities" }, `Probabilities: ${parts.join(", ")}`);
}

// What an evidence control was given in place of the claim's own evidence.
function controlBox(claim, answer, run, runs) {
  if (answer.evidence.length === 0) return box("control", note(`Evidence control (${run.control}): it got the claim alone.`));
  let text = `Evidence control (${run.control}): it got the evidence below.`;
  if (answer.gold) text += ` In this order, the gold label is ${answer.gold}.`;
  return box("control", note(text), evidenceBox(answer.evidence, claim, runs));
}

function answerBox(claim, number, { runs, texts }) {
  const answer = claim.answers[number];
  const run = runs[number];
  if (!answer) return box("answer absent", make("p", {}, make("b", {}, run.name), ": this claim is not in the run"));
  const node = box("answer", headline(claim, number, run));
  if (answer.probabilities) node.append(probabilityLine(answer));
  if (answer.votes) node.append(note(`Votes: ${voteCounts(answer)}`));
  if (answer.imageSide) node.append(note(`It got the images at ${count(answer.imageSide)} pixels at most.`));
  if (run.control) node.append(controlBox(claim, answer, run, runs));
  answer.draws.forEach((draw, n) => {
    if (answer.draws.length > 1) node.append(folded(drawTitle(answer, n), ...drawNodes(draw, run)));
    else node.append(...drawNodes(draw, run));
  });
  if ("filtered" in answer) node.append(box("filtered", note("What the filter left:"), make("pre", {}, answer.filtered)));
  if (answer.prompt) node.append(folded("Prompt", make("pre", { className: "prompt" }, promptOf(answer, texts))));
  return node;
}
