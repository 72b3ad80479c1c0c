"""Real Chromium, and what it draws."""

import re
import shutil
from contextlib import contextmanager

import pytest
from servers import eventually, running

# Notes each path that is painted on a canvas, so that tests see what a person would, and not the page's own lists.
_RECORDER = """
const paint = CanvasRenderingContext2D.prototype;
const before = (name, action) => {
  const original = paint[name];
  paint[name] = function (...values) { action(this, ...values); return original.apply(this, values); };
};
before("clearRect", (pen) => { pen.canvas.paths = []; pen.canvas.texts = []; });
before("beginPath", (pen) => { pen.path = []; });
for (const name of ["moveTo", "lineTo"]) before(name, (pen, x, y) => pen.path.push([x, y]));
before("fillText", (pen, text, x, y) => pen.canvas.texts.push({ text, x, y, align: pen.textAlign }));
for (const how of ["stroke", "fill"]) before(how, (pen, shape) => {
  if (shape || !pen.path.length || pen.globalAlpha === 1 && !pen.isClipped) return;
  const [faint, dashed] = [pen.globalAlpha < 1, pen.getLineDash().length > 0];
  pen.canvas.paths.push({ how, path: pen.path, colour: pen.strokeStyle, faint, dashed });
});
before("clip", (pen) => { pen.isClipped = true; });
before("restore", (pen) => { pen.isClipped = false; });
"""

_PAINTED = """chart => {
  const { plot, share } = chart.drawn, canvas = chart.querySelector("canvas");
  const { isLog } = chart.picture, [one, ten] = [share(1), share(10)];
  const x = (pixel) => plot.posToVal(pixel, "x", true);
  const y = (pixel) => {
    const towardsTen = (1 - (pixel - plot.bbox.top) / plot.bbox.height - one) / (ten - one);
    return isLog ? 10 ** towardsTen : 1 + 9 * towardsTen;
  };
  const labels = canvas.texts.filter((each) => each.align === "right");
  return {
    paths: canvas.paths.map(({ path, ...style }) => ({
      ...style, x: path.map((at) => x(at[0])), y: path.map((at) => y(at[1])),
    })),
    labels: labels.map((each) => [each.text, y(each.y), Math.abs(y(each.y + 1) - y(each.y))]),
    crosses: canvas.texts.filter((each) => each.text === "\u00d7").length,
  };
}"""

_SETTLED = """() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done(
  document.body.dataset.view && !document.body.ariaBusy
  && [...document.querySelectorAll("metric-chart[aria-busy]")].every((chart) => {
    const box = chart.getBoundingClientRect();
    return !box.height || box.top > innerHeight || box.bottom < 0;
  })))))"""


@contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=["--disable-quic", "--disable-gpu"])


@contextmanager
def serving(folder, *arguments, **options):
    """The address of a `runlake serve` on a free port."""
    with running("runlake", "serve", "--port", 0, *arguments, log=folder / "serve.log", **options):
        yield eventually(lambda: re.search(r"Serving at (\S+)\n", (folder / "serve.log").read_text()), 60, 0.1)[1]


class Tab:
    def __init__(self, browser, url, width=1400, **options):
        self.page = browser.new_context(viewport={"width": width, "height": 1200}, **options).new_page()
        self.page.set_default_timeout(60_000)
        self.page.add_init_script(_RECORDER)
        self.faults, self.requests = [], []
        self.page.on("pageerror", lambda fault: self.faults.append(fault))
        self.page.on("dialog", lambda fault: self.faults.append(fault))
        self.page.on("console", lambda said: "Content Security Policy" in said.text and self.faults.append(said.text))
        self.page.on("request", lambda request: request.url.startswith("data:") or self.requests.append(request.url))
        self.do("goto", url)

    def do(self, action, *arguments):
        """One of Playwright's actions, as `click` or `keyboard.press`, and the wait for all that follows from it."""
        device, _, name = action.rpartition(".")
        getattr(getattr(self.page, device) if device else self.page, name)(*arguments)
        eventually(lambda: self.page.evaluate(_SETTLED), 60, 0.02)

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def rows(self, selector):
        return self.page.locator(f"{selector} tbody tr").evaluate_all(
            "rows => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
        )

    def chart(self, metric):
        return self.page.locator("metric-chart").filter(has=self.page.get_by_role("heading", name=metric, exact=True))

    def notes(self, metric):
        return self.chart(metric).locator(".note").all_text_contents()

    def painted(self, metric):
        painted = self.chart(metric).evaluate(_PAINTED)
        # The values are read off by the page's own scale, so that must agree with the labels beside it.
        assert painted["labels"] or not painted["paths"]
        for text, value, pixel in painted["labels"]:
            assert abs(float(text.replace(",", "").replace("k", "e3")) - value) <= 1.5 * pixel
        return painted

    def colours(self):
        swatches = self.page.locator("#legend button").evaluate_all(
            "all => all.map((each) => [each.textContent, each.querySelector('i').style.getPropertyValue('--colour')])"
        )
        return dict(swatches)

    def line(self, metric, name, dashed=False, how="stroke"):
        """The x and y of the line, or band, in the colour that the legend gives this name."""
        wanted = {"colour": self.colours()[name], "how": how, "faint": how == "fill", "dashed": dashed}
        (path,) = [each for each in self.painted(metric)["paths"] if wanted.items() <= each.items()]
        return path["x"], path["y"]

    def point_at(self, metric, x):
        self.do("mouse.move", *self._place(metric, x))

    def drag(self, metric, start, end):
        self.point_at(metric, start)
        self.page.mouse.down()
        self.point_at(metric, end)
        self.do("mouse.up")

    def sql(self, button):
        self.do("click", button)
        queries = self.texts("dialog pre")
        self.do("keyboard.press", "Escape")
        return queries

    def _place(self, metric, x):
        return self.chart(metric).evaluate(
            """({ drawn: { plot } }, x) => {
              const box = plot.over.getBoundingClientRect();
              return [box.left + plot.valToPos(x, "x"), box.top + box.height / 2];
            }""",
            x,
        )
