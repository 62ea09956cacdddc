// The body of a function that returns what is wrong with the open page's text, one line for each fault.
const faults = [];
if (document.documentElement.scrollWidth > document.documentElement.clientWidth) {
  faults.push("the page is wider than the screen");
}
if (document.body.textContent.includes("`")) {
  faults.push("a backtick shows");
}
// With large text on a phone, a number and its unit may be wider than a line. The number alone must still not break.
const hasLargeText = parseFloat(getComputedStyle(document.documentElement).fontSize) > 16;
const number = hasLargeText
  ? /\d{4}-\d\d-\d\d|[$]?\d[\w,.%]*/g
  : /\d{4}-\d\d-\d\d|[$]?\d[\w,.%]*( (GiB|GPU-\w+))?/g;
const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
while (texts.nextNode()) {
  const text = texts.currentNode;
  // A name or a command may be longer than any line.
  if (text.parentElement.closest(".name, pre, svg, style, option")) {
    continue;
  }
  for (const found of text.data.matchAll(number)) {
    const range = document.createRange();
    range.setStart(text, found.index);
    range.setEnd(text, found.index + found[0].length);
    const lines = new Set([...range.getClientRects()].map((box) => Math.round(box.top)));
    if (lines.size > 1) {
      faults.push(`${found[0]} breaks across lines`);
    }
  }
}
return faults;
