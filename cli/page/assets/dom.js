// Names, params and messages come from logs. They reach the page only through these functions, as text nodes.

/** @param {Child[]} children */
const present = (children) => children.filter((child) => child !== false && child != null && child !== "");

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<Omit<HTMLElementTagNameMap[Tag], "style">> & {style?: string}} properties
 * @param {Child[]} children
 */
export function el(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(.../** @type {(Node | string)[]} */ (present(children)));
  return /** @type {HTMLElementTagNameMap[Tag]} */ (node);
}

/** An element of page.html. Most of those that scripts touch are inputs. @param {string} id */
export const $ = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** Replace the children. Focus, scrolling and being open pass to the new element of the same id. @param {Element} parent @param {Child[]} children */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement?.id;
  const scrolled = [...parent.querySelectorAll(".scroll")].map(({ id, scrollLeft, scrollTop }) => ({
    id,
    scrollLeft,
    scrollTop,
  }));
  const opened = [...parent.querySelectorAll("details[open]")].map(({ id }) => id);
  parent.replaceChildren(.../** @type {(Node | string)[]} */ (present(children)));
  for (const { id, scrollLeft, scrollTop } of scrolled) document.getElementById(id)?.scrollTo(scrollLeft, scrollTop);
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

/** @param {string} id @param {Child} label @param {() => void} onclick @param {Partial<Omit<HTMLButtonElement, "style">> & {style?: string}} more */
export const button = (id, label, onclick, more = {}) => el("button", { id, type: "button", onclick, ...more }, label);

/** @param {string} kind @param {string} text */
export const badge = (kind, text = kind) => el("span", { className: `badge ${kind}` }, text);

/** @param {Child[]} children */
export const note = (...children) => el("p", { className: "note" }, ...children);

/** Content that is rounded or shortened, with the value that a download has in its place. @param {Value} value @param {Child[]} children */
export const exact = (value, ...children) => el("data", { value: String(value ?? "") }, ...children);

/** Text with a button that copies it. @param {string} id @param {string} text */
export function copyable(id, text) {
  const block = el("pre", { tabIndex: 0 }, text);
  const copy = button(`copy-${id}`, "Copy", async () => {
    // A page that came over plain HTTP from another machine has no clipboard.
    getSelection()?.selectAllChildren(block);
    copy.textContent = navigator.clipboard ? "Copied" : "Selected";
    await navigator.clipboard?.writeText(text);
  });
  return el("div", { className: "copyable" }, copy, block);
}

/** A colour of page.css, for a canvas. @param {string} name */
export const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** @param {string} colour */
export const swatch = (colour) => el("i", { className: "swatch", style: `--colour: ${colour}` });

/** Text that loses its middle if it is too long, since names differ at their starts and ends. @param {string} text */
export function clipped(text, className = "") {
  const start = [...text];
  const end = start.splice(start.length / 2).join("");
  const halves = [el("span", {}, start.join("")), el("span", {}, el("bdi", {}, end))];
  return el("span", { className: `clipped ${className}`, title: text }, ...halves);
}

/** @param {{name: string, colour: string}} series */
export const named = ({ name, colour }) => el("span", { className: "name" }, swatch(colour), clipped(name));

/** A name that can wrap after each folder and word. @param {string} path */
export const breakable = (path) => path.split(/(?<=[/_])/).flatMap((part) => [part, el("wbr")]);

/** @param {Child[]} headings @param {Child[][]} rows */
export function table(headings, rows) {
  const head = el("tr", {}, ...headings.map((heading) => el("th", {}, heading)));
  const body = rows.map((cells) => el("tr", {}, ...cells.map((cell) => el("td", {}, cell))));
  return el("table", {}, el("thead", {}, head), el("tbody", {}, ...body));
}
