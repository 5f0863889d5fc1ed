// A section's list of claims, with its filters and pages.
const PAGE_SIZE = 20;

// The page stores each long text, and each list of facets or evidence, once in `texts`.
function unpack({ claims, texts }) {
  const parsed = [];
  const json = (index) => (parsed[index] ??= JSON.parse(texts[index]));
  const evidence = (index) => json(index).map((item) => ({ ...item, value: texts[item.value], twin: texts[item.twin] }));
  for (const claim of claims) {
    claim.text = texts[claim.text];
    claim.caption = texts[claim.caption];
    claim.facets = json(claim.facets);
    claim.evidence = evidence(claim.evidence);
    for (const answer of claim.answers) {
      if (answer && "evidence" in answer) answer.evidence = evidence(answer.evidence);
    }
  }
}

// One list of claims for each card: a claim alone, or a pair in the order of the labels.
function cardGroups({ claims, labels }) {
  const groups = new Map();
  for (const claim of claims) {
    const key = claim.pair ?? claim;
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(claim);
  }
  const byLabel = (a, b) => labels.indexOf(a.label) - labels.indexOf(b.label);
  return [...groups.values()].flatMap((group) => (group.length === 2 ? [group.sort(byLabel)] : group.map((claim) => [claim])));
}

const labelled = (title, control) => make("label", {}, make("span", {}, title), control);

class ClaimList {
  constructor(section) {
    unpack(section);
    this.section = section;
    this.key = section.key;
    this.groups = cardGroups(section);
    this.filters = filterMenus(section);
    this.order = orderMenu(section);
    this.menus = [...this.filters, this.order];

    this.search = make("input", { type: "search", placeholder: 'Words or "a phrase"', oninput: () => this.searchChanged() });
    this.selects = new Map(this.menus.filter((menu) => menu.choices.size > 0).map((menu) => [menu, this.makeSelect(menu)]));
    this.clear = button("Clear filters", () => this.show({}));
    this.save = button("Download CSV", () => download(this.shown.flat().filter((claim) => this.matching.has(claim)), section));
    this.pagers = [this.makePager(), this.makePager()];
    this.pagers[0].status.role = "status";
    this.notice = make("p", { className: "notice", role: "alert" });
    this.list = box("list");
    const menus = [...this.selects].map(([menu, select]) => labelled(menu.title, select));
    this.root = document.getElementById(`${this.key}.claims`);
    this.root.append(
      this.notice,
      box("filters", labelled("search", this.search), ...menus),
      box("controls", this.clear, this.save),
      this.pagers[0].node,
      this.list,
      this.pagers[1].node);
  }

  get view() {
    return address.view(this.key);
  }

  makeSelect(menu) {
    const select = make("select", { onchange: () => this.filter({ [menu.name]: select.value }) });
    select.append(new Option(menu === this.order ? "As evaluated" : "Any", ""));
    for (const choice of menu.choices.keys()) select.append(new Option(choice, choice));
    return select;
  }

  makePager() {
    const previous = button("Previous", () => this.turnPage(-1));
    const next = button("Next", () => this.turnPage(1));
    const status = make("span", { className: "status", tabIndex: -1 });
    return { previous, next, status, node: box("controls pager", previous, next, status) };
  }

  show(view, options) {
    address.set(this.key, view, options);
    this.draw();
  }

  filter(change, options) {
    this.show({ ...this.view, claim: "", page: "", ...change }, options);
  }

  searchChanged() {
    // One step back undoes the whole search, and not one of its letters.
    const replace = Boolean(this.view.search && this.search.value);
    this.filter({ search: this.search.value }, { replace });
  }

  turnPage(step) {
    this.show({ ...this.view, page: this.page + step });
    this.pagers[0].node.scrollIntoView();
    this.pagers[0].status.focus({ preventScroll: true });
  }

  // Where a link to this view leads: to its one claim, or else to the filters.
  landing() {
    if (!this.view.claim || !this.notice.hidden) return this.root;
    return this.list.querySelector("article") ?? this.pagers[0].node;
  }

  draw() {
    const view = this.view;
    const serialised = JSON.stringify(view);
    if (serialised === this.drawn) return;
    this.drawn = serialised;
    this.selectClaims(view);
    this.drawControls(view);
    const onPage = this.shown.slice((this.page - 1) * PAGE_SIZE, this.page * PAGE_SIZE);
    this.list.replaceChildren(...onPage.map((group) => card(group, this.matching, this.section)));
    for (const table of this.list.querySelectorAll(".table > :has(mark)")) {
      const offset = table.querySelector("mark").getBoundingClientRect().top - table.getBoundingClientRect().top;
      table.scrollTop = offset - table.clientHeight / 2;
    }
  }

  selectClaims(view) {
    this.matching = new Set(matchingClaims(this.section.claims, this.filters, view));
    const matches = (claim) => this.matching.has(claim);
    this.shown = this.groups.filter((group) => group.some(matches));
    const sortKey = this.order.choices.get(view.order);
    if (sortKey) {
      const keys = new Map(this.shown.map((group) => [group, Math.max(...group.filter(matches).map(sortKey))]));
      this.shown.sort((a, b) => keys.get(b) - keys.get(a));
    }
    this.pages = Math.ceil(this.shown.length / PAGE_SIZE);
    this.page = Math.max(1, Math.min(this.pages, parseInt(view.page) || 1));
  }

  drawControls(view) {
    if (this.search.value !== (view.search ?? "")) this.search.value = view.search ?? "";
    for (const [{ name, choices }, select] of this.selects) select.value = choices.has(view[name]) ? view[name] : "";
    this.notice.textContent = unknownParts(this.menus, view).join(" ");
    this.notice.hidden = this.notice.textContent === "";
    for (const { previous, next, status } of this.pagers) {
      status.textContent = this.statusText(view);
      previous.disabled = this.page === 1;
      next.disabled = this.page >= this.pages;
    }
    this.pagers[1].node.hidden = this.matching.size === 0;
    this.save.disabled = this.matching.size === 0;
    this.clear.disabled = Object.keys(view).every((name) => name === "page");
  }

  statusText(view) {
    let text = `${count(this.matching.size)} of ${count(this.section.claims.length)} claims match`;
    text += view.claim ? ` the link to ${view.claim}.` : ".";
    const partners = this.shown.flat().length - this.matching.size;
    if (partners > 0) {
      text += ` ${count(partners)} marked as ${partners > 1 ? "partners" : "a partner"}: not counted, and not in the CSV.`;
    }
    if (this.pages > 1) text += ` Page ${count(this.page)} of ${count(this.pages)}.`;
    return text;
  }
}
