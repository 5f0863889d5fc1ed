const PAGE_SIZE = 20;

// The page holds each long text, and each list of facets or evidence, once.
function unpack({ claims, texts }) {
  const parsed = [];
  const shared = (index) => (parsed[index] ??= JSON.parse(texts[index]));
  for (const claim of claims) {
    const evidence = shared(claim.evidence).map((item) => ({ ...item, value: texts[item.value], twin: texts[item.twin] }));
    Object.assign(claim, { text: texts[claim.text], caption: texts[claim.caption], facets: shared(claim.facets), evidence });
  }
}

// Returns the function that draws the section's claims as the address asks.
function browse(section) {
  unpack(section);
  const { key, claims } = section;
  const root = document.getElementById(`${key}.claims`);
  const groups = new Map();
  for (const claim of claims) groups.set(claim.pair ?? claim, [...(groups.get(claim.pair ?? claim) ?? []), claim]);
  const rank = (claim) => section.labels.indexOf(claim.label);
  for (const group of groups.values()) group.sort((a, b) => rank(a) - rank(b));
  let matching, shown, page, drawn;

  function go(view, replace) {
    address.set(key, view, replace);
    draw();
  }
  const filter = (change, replace) => go({ ...address.view(key), claim: "", page: "", ...change }, replace);
  function turn(step) {
    go({ ...address.view(key), page: page + step });
    pagers[0].node.scrollIntoView();
    pagers[0].status.focus({ preventScroll: true });
  }

  const menus = menusFor(section);
  const labelled = (title, control) => make("label", {}, make("span", {}, title), control);
  const search = make("input", {
    type: "search",
    placeholder: "Words of an id, claim, caption or reply",
    // One step back undoes a search, and not one of its letters.
    oninput: () => filter({ search: search.value }, Boolean(address.view(key).search && search.value)),
  });
  const selects = menus.map(({ name, tests }) => {
    const select = make("select", { onchange: () => filter({ [name]: select.value }) }, new Option("Any", ""));
    for (const choice of tests.keys()) select.append(new Option(choice, choice));
    return select;
  });
  const clear = button("Clear filters", () => go({}));
  const save = button("Download CSV", () => download(shown.flat().filter((claim) => matching.has(claim)), section));
  const pagers = ["status", null].map((role) => {
    const [previous, next] = [button("Previous", () => turn(-1)), button("Next", () => turn(1))];
    const status = make("span", { className: "status", role, tabIndex: -1 });
    return { previous, next, status, node: box("controls pager", previous, next, status) };
  });
  const list = box("list");

  function draw() {
    const view = address.view(key);
    if (drawn === (drawn = JSON.stringify(view))) return;
    if (search.value !== (view.search ?? "")) search.value = view.search ?? "";
    menus.forEach(({ name, tests }, n) => (selects[n].value = tests.has(view[name]) ? view[name] : ""));
    matching = new Set(matchingClaims(claims, menus, view));
    shown = [...groups.values()].filter((group) => group.some((claim) => matching.has(claim)));
    const pages = Math.ceil(shown.length / PAGE_SIZE);
    page = Math.max(1, Math.min(pages, parseInt(view.page) || 1));
    const partners = shown.flat().length - matching.size;
    for (const { previous, next, status } of pagers) {
      status.textContent = [
        `${count(matching.size)} of ${count(claims.length)} claims match${view.claim ? ` the link to ${view.claim}` : ""}.`,
        partners && `${count(partners)} marked as ${partners > 1 ? "partners" : "a partner"}: not counted, and not in the CSV.`,
        pages > 1 && `Page ${count(page)} of ${count(pages)}.`,
      ].filter(Boolean).join(" ");
      previous.disabled = page === 1;
      next.disabled = page >= pages;
    }
    pagers[1].node.hidden = save.disabled = !matching.size;
    clear.disabled = Object.keys(view).every((name) => name === "page");
    const onPage = shown.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE);
    list.replaceChildren(...onPage.map((group) => card(group, matching, section)));
    for (const table of list.querySelectorAll("pre:has(mark)")) table.scrollTop = table.querySelector("mark").offsetTop - 100;
  }

  root.append(
    box("filters", labelled("search", search), ...menus.map(({ title }, n) => labelled(title, selects[n]))),
    box("controls", clear, save),
    pagers[0].node, list, pagers[1].node);
  return draw;
}

const drawers = embedded("sections").map(browse);

function arrive() {
  document.querySelector("dialog")?.close();
  for (const draw of drawers) draw();
  // The browser itself scrolls to where a visited address was left.
  if (!history.state) document.getElementById(`${address.lastSection()}.claims`)?.scrollIntoView();
  history.replaceState("visited", "");
}

addEventListener("popstate", arrive);
arrive();

// A plain jump would take the filters out of the address.
for (const link of document.querySelectorAll("a.jump")) {
  link.onclick = (event) => {
    event.preventDefault();
    history.pushState("visited", "");
    document.getElementById(link.hash.slice(1)).scrollIntoView();
  };
}
