// One piece of evidence: an image, a table, a context or a caption.
function evidenceFigure(item, claim, runs) {
  let title = item.title;
  if (item.runs) title += ` (given only to ${item.runs.map((run) => runs[run].name).join(" and ")})`;
  let body;
  if (item.kind === "image") {
    body = picture(item, `${claim.id}, ${item.title.toLowerCase()}`);
    if (pictures[item.value]) title += ". Select it for full size.";
  } else if (item.kind === "table") {
    body = evidenceTable(item.value, item.twin);
  } else {
    body = make("pre", { className: "prose" }, item.value);
  }
  return make("figure", { className: item.kind }, make("figcaption", {}, title), body);
}

const evidenceBox = (items, claim, runs) => box("given", ...items.map((item) => evidenceFigure(item, claim, runs)));
