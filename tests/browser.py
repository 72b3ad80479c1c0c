"""Real browsers, and what they draw."""

import csv
import io
import re
import shutil
from base64 import b64decode, b64encode
from contextlib import contextmanager

import numpy as np
import pytest
from firefox import Firefox, FirefoxPage
from servers import eventually, running

IN_BOTH = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)
DENSITIES = pytest.mark.parametrize("density", [1, 2])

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
before("fillText", (pen, text, x, y) => {
  pen.canvas.texts?.push({ text, x, y, align: pen.textAlign });
  (window.written ??= []).push(text);
});
for (const how of ["stroke", "fill"]) before(how, (pen, shape) => {
  if (shape || !pen.path?.length || pen.globalAlpha === 1 && !pen.isClipped) return;
  const [faint, dashed] = [pen.globalAlpha < 1, pen.getLineDash().length > 0];
  pen.canvas.paths?.push({ how, path: pen.path, colour: pen.strokeStyle, faint, dashed });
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
    texts: canvas.texts.map((each) => each.text),
    crosses: canvas.texts.filter((each) => each.text === "\u00d7").length,
  };
}"""

_PIXELS = """canvas => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return [new Uint8Array(data.buffer).toBase64(), canvas.width];
}"""

_DECODED = f"""async (png) => {{
  const image = Object.assign(new Image(), {{ src: `data:image/png;base64,${{png}}` }});
  await image.decode();
  const canvas = Object.assign(document.createElement("canvas"), {{ width: image.width, height: image.height }});
  canvas.getContext("2d").drawImage(image, 0, 0);
  return ({_PIXELS})(canvas);
}}"""

_FRAME = """({ drawn: { plot, share }, picture }) => (
  { ...plot.bbox, from: picture.from, to: picture.to, zero: share(0), one: share(1) }
)"""

_SETTLED = """() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done(
  document.body.dataset.view && !document.body.ariaBusy
  && [...document.querySelectorAll("[aria-busy]")].every((chart) => {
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


def coverage(image, colour):
    """How much of each pixel has this colour, on white. It is 0 for a pixel of another hue."""
    full = 255.0 - np.frombuffer(bytes.fromhex(colour[1:]), np.uint8)
    share = (255.0 - image) @ full / (full @ full)
    return np.where(np.abs(255.0 - image - share[..., None] * full).max(axis=2) < 16, share, 0)


def _on_white(encoded, width):
    pixels = np.frombuffer(b64decode(encoded), np.uint8).reshape(-1, width, 4).astype(float)
    return 255 - (255 - pixels[..., :3]) * pixels[..., 3:] / 255


class Tab:
    def __init__(self, browser, url, width=1400, density=1, **options):
        self.faults, self.requests, self.density = [], [], density
        size = {"width": width, "height": 1200}
        if isinstance(browser, Firefox):
            self.page = FirefoxPage(browser, size, density, _RECORDER, self.faults, self.requests)
            self.close, self.download = self.page.close, self.page.download
        else:
            options |= {"viewport": size, "device_scale_factor": density, "offline": url.startswith("file")}
            self._open_in_chromium(browser.new_context(**options))
        self.do("goto", url)

    def do(self, action, *arguments):
        """One of Playwright's actions, as `click` or `keyboard.press`, and the wait for all that follows from it."""
        device, _, name = action.rpartition(".")
        getattr(getattr(self.page, device) if device else self.page, name)(*arguments)
        eventually(lambda: self.page.evaluate(_SETTLED), 60, 0.02)

    def each(self, selector, function):
        return self.page.evaluate(f"selector => [...document.querySelectorAll(selector)].map({function})", selector)

    def texts(self, selector):
        return self.each(selector, "each => each.textContent")

    def rows(self, selector):
        return self.each(f"{selector} tbody tr", "row => [...row.cells].map((cell) => cell.textContent)")

    def state(self, key):
        return self.page.evaluate("key => new URLSearchParams(location.hash.slice(1)).getAll(key)", key)

    def chart(self, metric):
        """Playwright's locator, so only in Chromium."""
        return self.page.locator(self._chart(metric))

    def notes(self, metric):
        return self.texts(f"{self._chart(metric)} .note")

    def painted(self, metric):
        (painted,) = self.each(self._chart(metric), _PAINTED)
        # The values are read off by the page's own scale, so that must agree with the labels beside it.
        assert painted["labels"] or not painted["paths"]
        for text, value, pixel in painted["labels"]:
            assert abs(float(text.replace(",", "").replace("k", "e3")) - value) <= 1.5 * pixel
        return painted

    def pixels(self, canvas):
        return _on_white(*self.each(canvas, _PIXELS)[0])

    def decoded(self, png):
        return _on_white(*self.page.evaluate(_DECODED, b64encode(png).decode()))

    def ink(self, metric, colour):
        """The coverage of each pixel of a linear plot, with the x of each column and the y of each row."""
        self.painted(metric)
        (frame,) = self.each(self._chart(metric), _FRAME)
        left, top, width, height = (round(frame[name]) for name in ("left", "top", "width", "height"))
        image = self.pixels(f"{self._chart(metric)} canvas")[top : top + height, left : left + width]
        values = (np.linspace(1, 0, height) - frame["zero"]) / (frame["one"] - frame["zero"])
        return coverage(image, colour), np.linspace(frame["from"], frame["to"], width), values

    def colours(self):
        swatch = "each => [each.textContent, each.querySelector('i').style.getPropertyValue('--colour')]"
        return dict(self.each("#legend button", swatch))

    def line(self, metric, name, dashed=False, how="stroke"):
        """The x and y of the line, or band, in the colour that the legend gives this name."""
        wanted = {"colour": self.colours()[name], "how": how, "faint": how == "fill", "dashed": dashed}
        (path,) = [each for each in self.painted(metric)["paths"] if wanted.items() <= each.items()]
        return path["x"], path["y"]

    def point_at(self, metric, x, height=0.5):
        place = f"""({{ drawn: {{ plot }} }}) => {{
          const box = plot.over.getBoundingClientRect();
          return [box.left + plot.valToPos({x}, "x"), box.bottom - box.height * {height}];
        }}"""
        self.do("mouse.move", *self.each(self._chart(metric), place)[0])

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

    def csv(self, button):
        name, content = self.download(button)
        assert name.endswith(".csv")
        return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))

    def _chart(self, metric):
        return f"metric-chart:has([id='log-{metric}'])"

    def _open_in_chromium(self, context):
        def download(button):
            with self.page.expect_download() as saved:
                self.page.click(button)
            return saved.value.suggested_filename, saved.value.path().read_bytes()

        self.page, self.close, self.download = context.new_page(), context.close, download
        self.page.set_default_timeout(60_000)
        self.page.add_init_script(_RECORDER)
        self.page.on("pageerror", lambda fault: self.faults.append(fault))
        self.page.on("dialog", lambda fault: self.faults.append(fault))
        self.page.on("console", lambda said: "Content Security Policy" in said.text and self.faults.append(said.text))
        self.page.on("request", lambda request: request.url.startswith("data:") or self.requests.append(request.url))
