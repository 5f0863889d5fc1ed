// Helpers that build the page's elements.
const embedded = (id) => JSON.parse(document.getElementById(id).textContent);
const count = (number) => number.toLocaleString("en");

// Children are appended as nodes or as text, never as markup. Null children are skipped.
function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children) {
    if (child !== null) node.append(child);
  }
  return node;
}

const box = (className, ...children) => make("div", { className }, ...children);
const tag = (className, text) => make("span", { className: `tag ${className}` }, text);
const button = (text, onclick) => make("button", { type: "button", onclick }, text);
const note = (text) => make("p", { className: "note" }, text);
const folded = (title, ...children) => make("details", {}, make("summary", {}, title), ...children);

// Makes Tab continue from this element.
function focusOn(node) {
  node.tabIndex = -1;
  node.focus({ preventScroll: true });
}

function goTo(node) {
  node.scrollIntoView();
  focusOn(node);
}
