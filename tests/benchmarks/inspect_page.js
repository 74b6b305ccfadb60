// Runs inside a profile's page, and reports what is wrong with its looks to the page around it.
function layoutFaults() {
  const faults = [];
  const all = (selector, root = document) => [...root.querySelectorAll(selector)].filter((e) => e.checkVisibility());
  const boxOf = (element) => element.getBoundingClientRect();
  const within = (a, b) => a.left >= b.left - 1 && a.right <= b.right + 1 && a.top >= b.top - 1 && a.bottom <= b.bottom + 1;
  const collide = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 1 && b.top < a.bottom - 1;
  const noneCollide = (elements) => {
    const boxes = elements.map(boxOf);
    boxes.forEach((box, i) => {
      const j = boxes.findIndex((other, k) => k > i && collide(box, other));
      if (j >= 0) faults.push(`"${elements[i].textContent}" overlaps "${elements[j].textContent}"`);
    });
  };

  const page = document.documentElement;
  if (page.scrollWidth > page.clientWidth) faults.push("the page scrolls sideways");
  for (const element of all("header *, section, section :is(h2, h3, p, li, td, .row, .row > span), .tree")) {
    if (element.scrollWidth > element.clientWidth + 1) faults.push(`"${element.textContent.slice(0, 80)}" is too wide`);
  }
  for (const chart of all("svg")) {
    for (const label of all("text", chart)) {
      const frame = label.closest(".node")?.querySelector("rect") ?? chart;
      if (!within(boxOf(label), boxOf(frame))) faults.push(`"${label.textContent}" is clipped`);
    }
    for (const mark of all(".dot, .line, .edge, .node", chart)) {
      if (!within(boxOf(mark), boxOf(chart))) faults.push(`a ${mark.classList} leaves its chart`);
    }
    noneCollide(all("text", chart));
    noneCollide(all(".node", chart));
  }
  const markup = all("header, main").map((part) => part.outerHTML.replace(/aria-\w+="false"/g, "")).join("");
  const nonsense = /(?<!Is)NaN(?! or)|undefined|\bnull\b|\bfalse\b|\[object/.exec(markup);
  if (nonsense) faults.push(`it shows ${markup.substr(Math.max(nonsense.index - 40, 0), 80)}`);
  if (document.querySelector("img, :is(header, main) script")) faults.push("a name became an element");
  return faults;
}

// Clicks the first element that has this text.
function click(selector, text = "") {
  const element = [...document.querySelectorAll(selector)].find((each) => each.textContent.includes(text));
  element.dispatchEvent(new MouseEvent("click", { bubbles: true }));
}

function inspect(selectors, action) {
  const faults = layoutFaults();
  action();
  faults.push(...layoutFaults());
  const texts = Object.fromEntries(selectors.map((s) => [s, [...document.querySelectorAll(s)].map((e) => e.textContent)]));
  parent.document.querySelector("output").append(`${JSON.stringify({ width: innerWidth, faults, texts })}\n`);
}
