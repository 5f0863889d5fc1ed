const pictures = embedded("pictures");
const changes = embedded("changes");

// Boxes; null if the two do not align; undefined if there is nothing to compare.
const regions = ({ value, twin }) => changes[[value, twin].sort().join(" ")];

function marked(image, alt) {
  const { src, width, height } = pictures[image.value];
  const marks = (regions(image) ?? []).map(([left, top, across, down]) =>
    make("i", { className: "change", style: `left: ${left}%; top: ${top}%; width: ${across}%; height: ${down}%` }));
  const style = `--width: ${width}px; --ratio: ${width / height}`;
  return make("span", { className: "picture", style }, make("img", { src, width, height, alt }), ...marks);
}

function picture(image, title) {
  if (!pictures[image.value]) return make("p", { className: "missing" }, "Image not available");
  const onclick = () => view(image, title);
  return make("button", { type: "button", className: "zoom", title: "Open at full size", onclick }, marked(image, title));
}

function aboutChanges(image) {
  const found = regions(image);
  if (found === undefined) return "";
  if (found === null) return "The two images do not align, so no region is marked.";
  return found.length ? "Boxes mark where the two images differ. The model saw no boxes." : "The two images look the same.";
}

function view(image, title) {
  const [heading, stage] = [box("title"), make("div", { className: "stage", tabIndex: 0, autofocus: true })];
  const dialog = make("dialog", { ariaLabel: title, onclose: () => dialog.remove() });
  const toggle = (text, change) => {
    const node = button(text, () => {
      node.ariaPressed = node.ariaPressed !== "true";
      change(node.ariaPressed === "true");
    });
    return Object.assign(node, { ariaPressed: false });
  };
  function show(flipped) {
    const shown = flipped ? { value: image.twin, twin: image.value } : image;
    const { width, fullWidth } = pictures[shown.value];
    const scaled = width < fullWidth && ` Scaled from ${count(fullWidth)} to ${count(width)} pixels wide to keep the page small.`;
    heading.replaceChildren(make("span", {}, make("b", {}, flipped ? `The other version of ${title}` : title), scaled));
    stage.replaceChildren(marked(shown, title));
  }
  const tools = box("controls",
    heading,
    toggle("Fit to screen", (on) => stage.classList.toggle("fit", on)),
    pictures[image.twin] && toggle("Other version", show),
    regions(image)?.length && toggle("Hide boxes", (on) => stage.classList.toggle("plain", on)),
    button("Close", () => dialog.close()));
  stage.onclick = (event) => event.target === stage && dialog.close();
  show(false);
  dialog.append(tools, stage);
  document.body.append(dialog);
  dialog.showModal();
  stage.querySelector(".change")?.scrollIntoView({ block: "center", inline: "center" });
}
