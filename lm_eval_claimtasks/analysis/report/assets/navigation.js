// Starts the page, and follows links and the browser's Back and Forward.
const claimLists = new Map(embedded("sections").map((section) => [section.key, new ClaimList(section)]));

// The element that the address leads to, or null.
function landing() {
  const unknown = new Set(address.sections().filter((key) => !claimLists.has(key)));
  const notice = document.getElementById("unknown-section");
  notice.hidden = unknown.size === 0;
  if (unknown.size > 0) {
    notice.textContent = `Unknown section “${[...unknown].join(", ")}” in the link. This page has ${[...claimLists.keys()].join(", ")}.`;
    return notice;
  }
  return claimLists.get(address.sections().at(-1))?.landing() ?? document.getElementById(location.hash.slice(1));
}

function arrive({ isPageLoad = false } = {}) {
  document.querySelector("dialog")?.close();
  for (const list of claimLists.values()) list.draw();
  const target = landing();
  // After Back or a reload, the browser restores the scroll position itself.
  if (target && history.state === null) goTo(target);
  else if (target && isPageLoad) focusOn(target);
  history.replaceState(VISITED, "");
}

addEventListener("popstate", () => arrive());
arrive({ isPageLoad: true });

// Following these links as usual would take the filters out of the address.
for (const link of document.querySelectorAll("a.jump")) {
  link.onclick = (event) => {
    event.preventDefault();
    history.pushState(VISITED, "");
    goTo(document.getElementById(link.hash.slice(1)));
  };
}
