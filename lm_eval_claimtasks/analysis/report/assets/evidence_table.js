// A table that a model got as text, drawn as an HTML table.

// In order of preference: a bar between spaces, a tab, any bar that is not escaped.
const SEPARATORS = [/(?<=^|\s)\|(?=\s|$)/, /\t/, /(?<!\\)\|/];
const MARKDOWN_RULE = /^(?=.*---)[\s|:-]+$/;
const MARKDOWN_ROW = /^\s*\|(.*)\|\s*$/;
// SciTab's markup. A marker in square brackets has no end, so it lasts to the end of its cell.
const MARKUP = /(\[(?:BOLD|ITALIC|EMPTY)\]\s*|<\/?(?:bold|italic)>)/;

// Returns { title, rows }, or null for text that is not a grid, such as LaTeX or JSON.
function parseTable(text) {
  let lines = text.split("\n").filter((line) => line.trim());
  if (MARKDOWN_RULE.test(lines[1] ?? "")) lines.splice(1, 1);
  if (lines.every((line) => MARKDOWN_ROW.test(line))) {
    lines = lines.map((line) => line.match(MARKDOWN_ROW)[1]);
  }
  // One line may be a title, or cut short.
  const needed = Math.max(2, lines.length - 1);
  const separator = SEPARATORS.find((each) => lines.filter((line) => each.test(line)).length >= needed);
  if (!separator) return null;
  const rows = lines.map((line) => line.split(separator).map((cell) => cell.trim().replaceAll("\\|", "|")));
  // DePlot writes a chart's title as a first row.
  if (rows[0][0] === "TITLE") return { title: rows[0].slice(1).join(" "), rows: rows.slice(1) };
  if (rows[0].length === 1) return { title: rows[0][0], rows: rows.slice(1) };
  return { title: "", rows };
}

const withoutMarkup = (text) => text.split(MARKUP).filter((piece) => !MARKUP.test(piece)).join("");

function styled(text) {
  const nodes = [];
  let bold = false;
  let italic = false;
  for (const piece of text.split(MARKUP)) {
    if (MARKUP.test(piece)) {
      const opens = !piece.startsWith("</");
      if (/bold/i.test(piece)) bold = opens;
      if (/italic/i.test(piece)) italic = opens;
    } else if (piece) {
      let node = piece;
      if (italic) node = make("i", {}, node);
      if (bold) node = make("b", {}, node);
      nodes.push(node);
    }
  }
  return nodes;
}

// The text, with the words marked that differ from `other`'s.
function markedWords(text, other) {
  if (text === other) return styled(text);
  const words = text.split(/(\s+)/);
  const otherWords = other.split(/(\s+)/);
  if (words.length !== otherWords.length || MARKUP.test(text)) return [make("mark", {}, ...styled(text))];
  return words.map((word, n) => (word === otherWords[n] ? word : make("mark", {}, word)));
}

function textTable(text, twinText) {
  const lines = text.split("\n");
  const twinLines = twinText.split("\n");
  const compared = twinLines.length === lines.length ? twinLines : lines;
  const node = make("pre", {});
  lines.forEach((line, n) => {
    if (n > 0) node.append("\n");
    node.append(...markedWords(line, compared[n]));
  });
  return node;
}

// `twinText` is the table of the pair's other half. Cells that differ from it are marked.
function evidenceTable(text, twinText = text) {
  const table = parseTable(text);
  if (!table) return textTable(text, twinText);
  const twin = parseTable(twinText);
  const compared = twin?.rows.length === table.rows.length ? twin.rows : table.rows;
  const rows = table.rows.map((cells, row) => {
    const nodes = cells.map((cell, column) => {
      const content = make("div", {}, ...markedWords(cell, compared[row][column] ?? ""));
      if (row === 0) return make("th", { scope: "col" }, content);
      if (column === 0) return make("th", { scope: "row" }, content);
      return make("td", {}, content);
    });
    return make("tr", {}, ...nodes);
  });
  const node = make("table", {},
    table.title ? make("caption", {}, table.title) : null,
    make("thead", {}, rows[0]),
    make("tbody", {}, ...rows.slice(1)));
  return box("grid", node);
}
