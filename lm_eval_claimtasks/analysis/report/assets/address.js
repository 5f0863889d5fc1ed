// The view lives in the address, as #section.name=value, so that reloading and going back keep it.
const address = {
  entries: () => [...new URLSearchParams(location.hash.slice(1))].filter(([, value]) => value),

  view(key) {
    const own = this.entries().filter(([name]) => name.startsWith(`${key}.`));
    return Object.fromEntries(own.map(([name, value]) => [name.slice(key.length + 1), value]));
  },

  link(key, view, others = []) {
    const own = Object.entries(view).filter(([, value]) => value);
    return `#${new URLSearchParams([...others, ...own.map(([name, value]) => [`${key}.${name}`, value])])}`;
  },

  // The section that changed comes last, and a link opens at the last.
  set(key, view, replace) {
    const others = this.entries().filter(([name]) => !name.startsWith(`${key}.`));
    history[replace ? "replaceState" : "pushState"]("visited", "", this.link(key, view, others));
  },

  lastSection() {
    return this.entries().at(-1)?.[0].split(".")[0];
  },
};
