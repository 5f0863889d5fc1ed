// The CSV download. A column is a title and a function that gives a claim's cell.
const CLAIM_FIELDS = { id: "id", pair: "pair", claim: "text", caption: "caption", gold: "label" };

// A run gets only the columns that it has something for.
function runColumns({ claims, runs, labels }, run) {
  const answers = claims.map((claim) => claim.answers[run]).filter((answer) => answer !== null);
  const columns = [];
  const add = (title, cell) => {
    columns.push([`${runs[run].name} ${title}`, (claim) => (claim.answers[run] ? cell(claim.answers[run], claim) : "")]);
  };
  const anyDrawHas = (field) => answers.some((answer) => answer.draws.some((draw) => field in draw));
  const ofDraws = (text) => (answer) => answer.draws.map((draw) => text(draw) ?? "").join("\n\n---\n\n");

  add("label", (answer) => answer.label);
  if (answers.length < claims.length) add("has the claim", () => "yes");
  if (answers.some((answer) => answer.gold)) add("gold", (answer, claim) => goldFor(claim, answer));
  if (answers.some((answer) => answer.source)) add("label source", (answer) => answer.source);
  if (anyDrawHas("text")) add("reply", ofDraws((draw) => draw.text));
  if (anyDrawHas("reasoning")) add("reasoning", ofDraws((draw) => draw.reasoning));
  if (anyDrawHas("followUp")) add("follow-up", ofDraws((draw) => draw.followUp?.text));
  if (anyDrawHas("cutOff")) add("cut off", (answer) => answer.draws.filter((draw) => draw.cutOff).length);
  if (answers.some((answer) => answer.votes)) add("votes", voteCounts);
  if (answers.some((answer) => answer.probabilities)) {
    for (const label of labels) add(`P(${label})`, (answer) => new Map(answer.probabilities).get(label));
  }
  return columns;
}

function facetColumn(facet) {
  const title = Object.hasOwn(CLAIM_FIELDS, facet) ? `${facet} (facet)` : facet;
  return [title, (claim) => facetValues(claim, facet).join("; ")];
}

function csvCell(value) {
  // The apostrophe keeps a spreadsheet from running the cell as a formula.
  const text = String(value ?? "").replace(/^(?=\s*[=+\-@])/, "'");
  return `"${text.replaceAll('"', '""')}"`;
}

function csv(claims, section) {
  const columns = [
    ...Object.entries(CLAIM_FIELDS).map(([title, field]) => [title, (claim) => claim[field]]),
    ...facetNames(section.claims).map(facetColumn),
    ...section.runs.flatMap((_, run) => runColumns(section, run)),
  ];
  const rows = [columns.map(([title]) => title), ...claims.map((claim) => columns.map(([, cell]) => cell(claim)))];
  const byteOrderMark = "\ufeff"; // Excel needs it to read UTF-8.
  return byteOrderMark + rows.map((row) => `${row.map(csvCell).join(",")}\r\n`).join("");
}

function download(claims, section) {
  const href = URL.createObjectURL(new Blob([csv(claims, section)], { type: "text/csv" }));
  make("a", { href, download: `${section.key}.csv` }).click();
}
