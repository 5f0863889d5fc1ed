function csv(claims, section) {
  const joined = (answer, field) => answer.draws.map((draw) => draw[field] ?? "").join("\n\n---\n\n");
  const ofRuns = section.runs.flatMap((name, run) => {
    const has = (test) => section.claims.some((claim) => test(claim.answers[run]));
    const hasDraw = (field) => has((answer) => answer.draws.some((draw) => field in draw));
    return [
      ["label", (answer) => answer.label],
      hasDraw("text") && ["reply", (answer) => joined(answer, "text")],
      hasDraw("reasoning") && ["reasoning", (answer) => joined(answer, "reasoning")],
      hasDraw("cutOff") && ["cut off", (answer) => answer.draws.filter((draw) => draw.cutOff).length],
      has((answer) => answer.votes) && ["votes", votes],
    ].filter(Boolean).map(([title, cell]) => [`${name} ${title}`, (claim) => cell(claim.answers[run])]);
  });
  const fields = { id: "id", pair: "pair", claim: "text", caption: "caption", gold: "label" };
  const columns = [
    ...Object.entries(fields).map(([title, field]) => [title, (claim) => claim[field]]),
    ...facetNames(section.claims).map((facet) =>
      [Object.hasOwn(fields, facet) ? `${facet} (facet)` : facet, (claim) => facetValues(claim, facet).join("; ")]),
    ...ofRuns,
  ];
  const rows = [columns.map(([title]) => title), ...claims.map((claim) => columns.map(([, cell]) => cell(claim)))];
  // The apostrophe keeps a spreadsheet from running the cell as a formula.
  const quoted = (value) => `"${String(value ?? "").replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"`;
  return `\ufeff${rows.map((row) => `${row.map(quoted).join(",")}\r\n`).join("")}`;
}

function download(claims, section) {
  const href = URL.createObjectURL(new Blob([csv(claims, section)], { type: "text/csv" }));
  make("a", { href, download: `${section.key}.csv` }).click();
}
