// Images on the cards, and the dialog that shows one at full size.
const pictures = embedded("pictures");
const changes = embedded("changes");

// The boxes where an image differs from its twin. Null if the two do not align, and undefined if
// there is nothing to compare.
const regions = ({ value, twin }) => changes[[value, twin].sort().join(" ")];

function markedImage(image, alt) {
  const { src, width, height } = pictures[image.value];
  const marks = (regions(image) ?? []).map(([left, top, across, down]) =>
    make("i", { className: "change", style: `left: ${left}%; top: ${top}%; width: ${across}%; height: ${down}%` }));
  const style = `--width: ${width}px; --ratio: ${width / height}`;
  return make("span", { className: "picture", style }, make("img", { src, width, height, alt }), ...marks);
}

function picture(image, title) {
  if (!pictures[image.value]) return make("p", { className: "missing" }, "Image not available");
  const onclick = () => openImage(image, title);
  return make("button", { type: "button", className: "zoom", title: "Open at full size", onclick }, markedImage(image, title));
}

function aboutChanges(image) {
  const found = regions(image);
  if (found === undefined) return null;
  if (found === null) return "The two images do not align, so no region is marked.";
  if (found.length === 0) return "The two images look the same.";
  return "Boxes mark where the two images differ. The model saw no boxes.";
}

function toggle(text, onchange) {
  const node = button(text, () => {
    const pressed = node.ariaPressed !== "true";
    node.ariaPressed = pressed;
    onchange(pressed);
  });
  node.ariaPressed = false;
  return node;
}

function openImage(image, title) {
  const titleBox = box("title");
  const stage = make("div", { className: "stage", tabIndex: 0, autofocus: true });
  const dialog = make("dialog", { ariaLabel: title });

  function show(otherVersion) {
    const shown = otherVersion ? { value: image.twin, twin: image.value } : image;
    const { width, fullWidth } = pictures[shown.value];
    titleBox.replaceChildren(make("b", {}, otherVersion ? `The other version of ${title}` : title));
    if (width < fullWidth) titleBox.append(` Scaled from ${count(fullWidth)} to ${count(width)} pixels wide to keep the page small.`);
    stage.replaceChildren(markedImage(shown, title));
  }

  const tools = box("controls", titleBox, toggle("Fit to screen", (on) => stage.classList.toggle("fit", on)));
  if (pictures[image.twin]) tools.append(toggle("Other version", show));
  if (regions(image)?.length > 0) tools.append(toggle("Hide boxes", (on) => stage.classList.toggle("plain", on)));
  tools.append(button("Close", () => dialog.close()));
  stage.onclick = (event) => {
    if (event.target === stage) dialog.close();
  };

  // An open image has a history entry, so that Back closes it. Closing it otherwise removes the entry.
  history.pushState(IMAGE_OPEN, "");
  dialog.onclose = () => {
    dialog.remove();
    if (history.state === IMAGE_OPEN) history.back();
  };

  show(false);
  dialog.append(tools, stage);
  document.body.append(dialog);
  dialog.showModal();
  stage.querySelector(".change")?.scrollIntoView({ block: "center", inline: "center" });
}
