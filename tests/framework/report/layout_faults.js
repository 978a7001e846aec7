// Returns what is wrong with the layout of a document: text that lies over other text, a bar or a
// plot; text that is cut off or needs scrolling; and text that is too small to read.
function layoutFaults(page) {
  const SLACK = 1.5;  // pixels by which the boxes of neighbouring glyphs may touch
  const SMALLEST_TEXT = 10;  // pixels
  const view = page.defaultView, faults = [], boxes = [];

  const isOutside = (box, frame) =>
    box.left < frame.left - SLACK || box.right > frame.right + SLACK ||
    box.top < frame.top - SLACK || box.bottom > frame.bottom + SLACK;

  function isCutOff(box, element) {
    for (; element !== page.body; element = element.parentElement) {
      const clips = view.getComputedStyle(element).overflowX !== "visible";
      if (clips && isOutside(box, element.getBoundingClientRect())) return true;
    }
    return box.left < 0 || box.right > page.documentElement.clientWidth;
  }

  const texts = page.createTreeWalker(page.body, NodeFilter.SHOW_TEXT), range = page.createRange();
  while (texts.nextNode()) {
    const node = texts.currentNode, name = node.data.trim().slice(0, 40);
    if (!name || !node.parentElement.checkVisibility()) continue;
    range.selectNodeContents(node);
    for (const box of range.getClientRects()) {
      if (box.width < 1) continue;
      boxes.push({box, name, node});
      if (isCutOff(box, node.parentElement)) faults.push(`cut off: ${name}`);
      if (box.height < SMALLEST_TEXT) faults.push(`too small: ${name}`);
    }
  }
  // The first patch in a group of matplotlib's axes is the area of the plot.
  for (const node of page.querySelectorAll(".track, .swatch, .error-map svg, [id^=axes_] > :first-child")) {
    if (node.checkVisibility()) boxes.push({box: node.getBoundingClientRect(), name: "a chart", node});
  }

  boxes.sort((a, b) => a.box.top - b.box.top);
  boxes.forEach((upper, index) => {
    for (let next = index + 1; boxes[next]?.box.top < upper.box.bottom - SLACK; next++) {
      const lower = boxes[next];
      const shared = Math.min(upper.box.right, lower.box.right) - Math.max(upper.box.left, lower.box.left);
      if (lower.node !== upper.node && shared > SLACK) faults.push(`overlap: ${upper.name} | ${lower.name}`);
    }
  });
  return [...new Set(faults)];
}
