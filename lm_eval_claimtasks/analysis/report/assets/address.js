// A section's view (its filters, order and page) is kept in the address as #section.name=value,
// so that reloading and going back keep it.

// The states of history entries. An entry with no state is a link that was just followed.
const VISITED = "visited";
const IMAGE_OPEN = "image open";

const address = {
  entries() {
    return [...new URLSearchParams(location.hash.slice(1))].filter(([, value]) => value);
  },

  // The sections that have a view. The one that changed last comes last.
  sections() {
    return this.entries().map(([name]) => name.split(".")[0]);
  },

  view(key) {
    const own = this.entries().filter(([name]) => name.startsWith(`${key}.`));
    return Object.fromEntries(own.map(([name, value]) => [name.slice(key.length + 1), value]));
  },

  link(key, view, otherEntries = []) {
    const parameters = new URLSearchParams(otherEntries);
    for (const [name, value] of Object.entries(view)) {
      if (value) parameters.append(`${key}.${name}`, value);
    }
    return `#${parameters}`;
  },

  set(key, view, { replace = false } = {}) {
    const others = this.entries().filter(([name]) => !name.startsWith(`${key}.`));
    const link = this.link(key, view, others);
    if (replace) history.replaceState(VISITED, "", link);
    else history.pushState(VISITED, "", link);
  },
};
