const embedded = (id) => JSON.parse(document.getElementById(id).textContent);
const count = (number) => number.toLocaleString("en");

// Children are appended as nodes or as text, never as markup.
function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

const box = (className, ...children) => make("div", { className }, ...children);
const tag = (className, text) => make("span", { className: `tag ${className}` }, text);
const button = (text, onclick) => make("button", { type: "button", onclick }, text);
const note = (text) => make("p", { className: "note" }, text);
const folded = (title, ...children) => make("details", {}, make("summary", {}, title), ...children);
