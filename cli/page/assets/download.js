// Tables and charts as files. They are made in the browser, so a report can do it too.
import { typed } from "#catalog";
import { button, el, themed } from "#dom";

const FORMULA = /^[\t\r]|^\s*[=+\-@\uff1d\uff0b\uff0d\uff20]/;
const MARGIN = 16;
const LINE = 20;

/** @param {string} name @param {string} extension @param {Blob} content */
function save(name, extension, content) {
  const href = URL.createObjectURL(content);
  el("a", { href, download: `${name.replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 100)}.${extension}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** A spreadsheet would run text that looks like a formula, so that gets a quote in front. @param {Value} value */
function field(value) {
  const text = String(value ?? "");
  const safe = typeof typed(value) === "string" && FORMULA.test(text) ? `'${text}` : text;
  // In some countries, a spreadsheet splits at semicolons.
  return /[",;\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

/** @param {string} name @param {Value[][]} rows The headings first. */
export function saveCsv(name, rows) {
  // Without the byte order mark, Excel does not read UTF-8.
  const lines = rows.map((row) => `${row.map(field).join()}\r\n`);
  save(name, "csv", new Blob(["\ufeff", ...lines], { type: "text/csv" }));
}

/** @param {string} name @param {() => Value[][]} rows */
export const csvButton = (name, rows) =>
  button(`csv-${name}`, "CSV", () => saveCsv(name, rows()), {
    className: "quiet",
    ariaLabel: `Download ${name} as CSV`,
  });

/** A table's cells, with the exact value of each that was rounded or shortened. @param {HTMLTableElement} table */
export const cellsOf = (table) =>
  [...table.rows].map((row) => [...row.cells].map((cell) => cell.querySelector("data")?.value ?? cell.textContent));

/** @param {CanvasRenderingContext2D} pen @param {Key} key @param {number} left @param {number} top */
function drawKey(pen, { colour, dash }, left, top) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: dash ? 1.6 : 8 });
  pen.setLineDash(dash ?? []);
  pen.stroke(new Path2D(`M${left} ${top}h18`));
}

/** The chart under its title, with its legend and notes beneath. @param {Figure} figure */
function framed({ title, canvas, keys, notes }) {
  const scale = devicePixelRatio;
  const [width, height] = [canvas.width / scale, canvas.height / scale];
  const sheet = el("canvas");
  const pen = /** @type {CanvasRenderingContext2D} */ (sheet.getContext("2d"));
  const font = "12px system-ui, sans-serif";
  pen.font = font;
  let [left, top] = [0, 2 * LINE + height + LINE / 2];
  /** @param {string} text @param {number} indent @param {number} gap */
  function place(text, indent, gap) {
    const length = indent + Math.min(pen.measureText(text).width, width - indent);
    if (left && left + length > width) [left, top] = [0, top + LINE];
    left += length + gap;
    return { text, indent, left: MARGIN + left - length - gap, top };
  }
  const entries = keys.map((key) => place(key.name, 24, 16));
  const words = notes.flatMap((note) => {
    left = width;
    return note.split(" ").map((word) => place(word, 0, 4));
  });

  Object.assign(sheet, { width: (width + 2 * MARGIN) * scale, height: (top + LINE) * scale });
  Object.assign(pen, { fillStyle: themed("card"), font: "600 15px system-ui, sans-serif", textBaseline: "middle" });
  pen.fillRect(0, 0, sheet.width, sheet.height);
  pen.drawImage(canvas, Math.round(MARGIN * scale), Math.round(2 * LINE * scale));
  pen.scale(scale, scale);
  pen.fillStyle = themed("text");
  pen.fillText(title, MARGIN, LINE, width);
  pen.font = font;
  [...entries, ...words].forEach((entry, at) => {
    if (keys[at]) drawKey(pen, keys[at], entry.left, entry.top);
    else pen.fillStyle = themed("muted");
    pen.fillText(entry.text, entry.left + entry.indent, entry.top, width - entry.indent);
  });
  return sheet;
}

/** @param {string} name @param {() => Promise<Figure> | Figure} figure */
export function pngButton(name, figure) {
  const download = async () => framed(await figure()).toBlob((image) => image && save(name, "png", image));
  return button(`png-${name}`, "PNG", download, { className: "quiet", ariaLabel: `Download ${name} as PNG` });
}
