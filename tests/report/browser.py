"""Opens pages in headless Chromium with no network, and says what is wrong with them."""

import shutil
from contextlib import contextmanager
from urllib.parse import unquote

from playwright.sync_api import sync_playwright

WIDTHS = (1280, 800)
_FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--disable-sync"]

# Boxes of every line of text and every picture, in a page or in an SVG.
_LAYOUT_FAULTS = """(root) => {
  const faults = [], boxes = [], frame = root.getBoundingClientRect(), isSvg = root.tagName === "svg";
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode, range = document.createRange(), name = node.data.trim().slice(0, 40);
    range.selectNode(node);
    if (name && node.parentElement.tagName !== "style")
      for (const box of range.getClientRects()) boxes.push([name, box, node]);
  }
  if (!isSvg)
    for (const node of root.querySelectorAll("img, iframe")) {
      boxes.push([node.alt || node.title, node.getBoundingClientRect(), node]);
      if (node.naturalWidth === 0) faults.push(`broken image: ${node.alt}`);
    }
  boxes.forEach(([name, a, node], index) => {
    if (Math.max(frame.left - a.left, a.right - frame.right, frame.top - a.top, a.bottom - frame.bottom) > 1)
      faults.push(`cut off: ${name}`);
    for (const [other, b, otherNode] of boxes.slice(index + 1)) {
      const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
      const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
      if (node !== otherNode && across > 2 && down > 3) faults.push(`overlap: ${name} and ${other}`);
    }
  });
  if (!isSvg)
    for (const node of [document.documentElement, ...root.querySelectorAll(".scroll")])
      if (node.scrollWidth > node.clientWidth + 1) faults.push(`too wide: ${node.innerText.slice(0, 40)}`);
  return faults;
}"""

# Two clicks on a heading must put plain numbers in falling order.
_SORTING_FAULTS = """[...document.querySelectorAll("th.n")].filter(heading => {
  heading.click(); heading.click();
  const numbers = [...heading.closest("table").tBodies[0].rows]
    .map(row => row.cells[heading.cellIndex].textContent.replace("−", "-").replaceAll(",", ""))
    .map(text => Number(text || NaN)).filter(isFinite);
  return numbers.some((number, index) => number > numbers[index - 1]);
}).map(heading => `not sorted: ${heading.textContent}`)"""


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=_FLAGS)
        yield browser.new_context(offline=True)
        browser.close()


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


def faults_of(browser, path):
    """Requests, console errors, text that overlaps or is cut off, and a viewer that ignores a click."""
    page, faults, url = browser.new_page(), [], path.resolve().as_uri()
    page.on(
        "request", lambda r: r.url == url or r.url.startswith("data:") or faults.append(f"request: {r.url}")
    )
    page.on("console", lambda message: message.type == "error" and faults.append(f"console: {message.text}"))
    page.on("pageerror", lambda error: faults.append(f"error: {error}"))
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(url)
        page.evaluate("document.querySelectorAll('details').forEach(node => node.open = true)")
        faults += [f"{width}: {fault}" for fault in page.locator("main").evaluate(_LAYOUT_FAULTS)]
        for frame in page.frames[1:]:
            faults += _viewer_faults(frame)
    faults += page.evaluate(_SORTING_FAULTS)
    for title, source in page.evaluate("[...document.images].map(image => [image.alt, image.src])"):
        page.set_content(unquote(source.partition(",")[2]))
        faults += [f"{title}: {fault}" for fault in page.locator("svg").evaluate(_LAYOUT_FAULTS)]
    page.close()
    return faults


def _viewer_faults(frame):
    canvas = frame.locator("canvas")
    before = canvas.evaluate("canvas => canvas.toDataURL()")
    box = canvas.bounding_box()
    canvas.click(position={"x": 0.12 * box["width"], "y": 0.4 * box["height"]})
    faults = ["the viewer ignores a click"] * (canvas.evaluate("canvas => canvas.toDataURL()") == before)
    spills = "document.body.scrollHeight > innerHeight + 1 || document.body.scrollWidth > innerWidth + 1"
    return faults + ["the viewer is cut off"] * frame.evaluate(spills)
