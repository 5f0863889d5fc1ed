"use strict";
const PAGE_SIZE = 20;
const embedded = (id) => JSON.parse(document.getElementById(id).textContent);
const images = embedded("images");

// Children are appended as nodes or as text, never as markup.
function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function evidence(claim) {
  const shown = claim.images.map((key) =>
    images[key] ? make("img", { src: images[key], alt: "The evidence" }) : make("p", {}, "(image not available)"));
  return make("div", {}, ...shown, claim.table ? make("pre", {}, claim.table) : "");
}

function answers(claim, runs) {
  const lines = claim.answers.flatMap(([label, reply], run) => {
    const outcome = !claim.label ? "" : label === claim.label ? "right" : "wrong";
    const mark = { right: "✓ ", wrong: "✗ ", "": "" }[outcome];
    return [
      make("p", {}, `${runs[run]}: `, make("span", { className: outcome }, mark + (label ?? "no answer"))),
      make("pre", {}, reply),
    ];
  });
  const gold = make("p", {}, "Gold: ", make("b", {}, claim.label ?? "none"), " ", make("small", {}, claim.id));
  return make("div", {}, gold, ...lines);
}

function card(group, runs) {
  const [first] = group;
  const body = group.length > 1
    ? make("div", { className: "halves" }, ...group.map((c) => make("div", {}, evidence(c), answers(c, runs))))
    : make("div", { className: first.images.length || first.table ? "single" : "" }, evidence(first), answers(first, runs));
  return make("article", {}, make("p", {}, make("b", {}, first.text)), make("p", {}, make("small", {}, first.caption)), body);
}

function filtersFor({ claims, runs, labels }) {
  const right = (claim, run) => claim.label !== null && claim.answers[run][0] === claim.label;
  const outcomes = runs.flatMap((name, run) => [
    [`${name} wrong`, (c) => c.label !== null && !right(c, run)],
    [`${name} right`, (c) => right(c, run)],
    [`${name} gave no answer`, (c) => c.answers[run][0] === null],
    ...(run ? [
      [`${name} right, ${runs[0]} wrong`, (c) => right(c, run) && !right(c, 0)],
      [`${name} wrong, ${runs[0]} right`, (c) => !right(c, run) && right(c, 0)],
    ] : []),
  ]);
  const facets = [...new Set(claims.flatMap((c) => Object.keys(c.facets)))].map((facet) => {
    const values = [...new Set(claims.flatMap((c) => c.facets[facet] ?? []))].sort();
    return [facet, values.map((value) => [value, (c) => c.facets[facet]?.includes(value)])];
  });
  return [["outcome", outcomes], ["gold label", labels.map((l) => [l, (c) => c.label === l])], ...facets];
}

function csv(claims, runs) {
  // The apostrophe keeps a spreadsheet from running the cell as a formula.
  const cell = (text) => `"${(text ?? "").replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"`;
  const header = ["id", "claim", "caption", "gold", ...runs.flatMap((name) => [`${name} label`, `${name} reply`])];
  const rows = claims.map((c) => [c.id, c.text, c.caption, c.label, ...c.answers.flat()]);
  return "\ufeff" + [header, ...rows].map((row) => row.map(cell).join(",")).join("\r\n");
}

function browse(root, section) {
  const { claims, runs, shared } = section;
  const groups = new Map();
  for (const claim of claims) {
    const [caption, table, facets] = claim.shared.map((index) => shared[index]);
    Object.assign(claim, { caption, table, facets: JSON.parse(facets) });
    const key = claim.pair === null ? claim : claim.pair;
    groups.set(key, [...(groups.get(key) ?? []), claim]);
  }
  const search = make("input", { type: "search", placeholder: "Search the text", ariaLabel: "Search" });
  const menus = filtersFor(section).map(([name, choices]) => ({
    choices,
    select: make("select", { ariaLabel: name }, new Option(`Any ${name}`), ...choices.map(([text]) => new Option(text))),
  }));
  const [previous, next, download] = ["Previous", "Next", "Download CSV"].map((text) => make("button", {}, text));
  const [status, list] = [make("span", { className: "status" }), make("div", {})];
  let matching = [], shown = [], page = 0;

  function draw() {
    const pages = Math.max(1, Math.ceil(shown.length / PAGE_SIZE));
    status.textContent = `${matching.length} of ${claims.length} claims match; page ${page + 1} of ${pages}`;
    previous.disabled = page === 0;
    next.disabled = page + 1 >= pages;
    list.replaceChildren(...shown.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE).map((g) => card(g, runs)));
  }

  function filter() {
    const words = search.value.toLowerCase();
    const tests = menus.filter((m) => m.select.selectedIndex > 0).map((m) => m.choices[m.select.selectedIndex - 1][1]);
    const mentions = (c) => [c.id, c.text, c.caption, ...c.answers.map((a) => a[1])].some((t) => t.toLowerCase().includes(words));
    matching = claims.filter((c) => tests.every((test) => test(c)) && (!words || mentions(c)));
    const chosen = new Set(matching);
    shown = [...groups.values()].filter((group) => group.some((claim) => chosen.has(claim)));
    page = 0;
    draw();
  }

  search.oninput = filter;
  for (const { select } of menus) select.onchange = filter;
  previous.onclick = () => { page -= 1; draw(); };
  next.onclick = () => { page += 1; draw(); };
  download.onclick = () => {
    const href = URL.createObjectURL(new Blob([csv(matching, runs)], { type: "text/csv" }));
    make("a", { href, download: "claims.csv" }).click();
  };
  root.append(
    make("div", { className: "controls" }, search, ...menus.map((menu) => menu.select)),
    make("div", { className: "controls" }, previous, next, download, status),
    list,
  );
  filter();
}

const roots = document.querySelectorAll(".browser");
embedded("claims").forEach((section, index) => browse(roots[index], section));
