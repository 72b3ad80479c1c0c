// The cards that pages are made of.
import { badge, button, copyable, el, exact, note, table } from "#dom";
import { cellsOf, csvButton } from "#download";
import { bytes, counted, local, sharedPrefix, shown } from "#format";
import { sqlButton } from "#source";

const PATHS_SHOWN = 3;

/** @param {string} title @param {Child[]} actions @param {Child[]} children */
export function card(title, actions, ...children) {
  return el(
    "section",
    { id: `card-${title}`, className: "card", ariaLabel: title, tabIndex: -1 },
    el("div", { className: "title" }, el("h2", {}, title), el("span", { className: "actions" }, ...actions)),
    el("div", { id: `scroll-${title}`, className: "scroll" }, ...children),
  );
}

/** A card with the SQL of its data. If it has a table, that downloads as CSV. @param {string} title @param {string} query @param {Child[]} children */
export function section(title, query, ...children) {
  const name = title.toLowerCase();
  const made = card(title, [query && sqlButton(name, () => [query])], ...children);
  const listed = made.querySelector("table");
  if (listed) made.querySelector(".actions")?.prepend(csvButton(name, () => cellsOf(listed)));
  return made;
}

/** A card whose rows are not laid out as a table. @param {string} title @param {string} query @param {Row[]} rows @param {string} columns @param {Child[]} children */
export function sectionOf(title, query, rows, columns, ...children) {
  const [name, keys] = [title.toLowerCase(), columns.split(" ")];
  const cells = () => [keys, ...rows.map((row) => keys.map((key) => row[key]))];
  return card(title, [csvButton(name, cells), sqlButton(name, () => [query])], ...children);
}

/** @param {Row[]} rows */
const noteOfRest = (rows) =>
  Number(rows[0].total ?? 0) > rows.length &&
  note(`The first ${shown(rows.length)} of ${shown(rows[0].total)}. The SQL, without its limit, gives all.`);

/** Those of these columns that have any value. @param {Row[]} rows @param {string} columns @param {string} otherwise */
export function listing(rows, columns, otherwise) {
  if (!rows.length) return note(otherwise);
  const isWorthIt = (/** @type {string} */ key) =>
    rows.some((row) => row[key] != null && (row[key] !== 0 || !/^(non_finite|rejected)$/.test(key)));
  const keys = columns.split(" ").filter(isWorthIt);
  const prefix = sharedPrefix(rows.map((row) => `${row.path ?? ""}`)).replace(/[^/]*$/, "");
  /** @param {string} key @param {string | number | boolean} value */
  function cell(key, value) {
    if (key === "status") return badge(`${value}`.replace(" ", "-"), `${value}`);
    if (key === "size" || key === "bytes") return bytes(value);
    if (typeof value === "boolean") return value ? "yes" : "no";
    if (key.endsWith("_at")) return local(value);
    if (typeof value === "number") return shown(value);
    return el("span", { className: "text" }, key === "path" ? value.slice(prefix.length) : value);
  }
  const cells = rows.map((row) => keys.map((key) => row[key] != null && exact(row[key], cell(key, row[key]))));
  const headings = keys.map((key) => key.replaceAll("_", " "));
  const listed = table(headings, cells);
  // A narrow window stacks a row's cells, each after its heading.
  for (const each of listed.querySelectorAll("td")) each.dataset.heading = headings[each.cellIndex];
  return el("div", {}, prefix && note(`In ${prefix}`), listed, noteOfRest(rows));
}

/** Like doubts are shown as one, with all their fixes to copy at once. @param {string} query @param {Doubt[]} doubts */
export function doubtsSection(query, doubts) {
  const alike = Map.groupBy(
    doubts,
    ({ kind, message, fix }) => `${kind} ${fix[0]} ${message.replace(/\d[\d,.]*/g, "")}`,
  );
  const entries = [...alike.values()].map((group, at) => {
    const [{ kind, message, fix }] = group;
    const paths = [...new Set(group.map(({ path }) => path))];
    const rest = paths.length > PATHS_SHOWN ? ` and ${counted(paths.length - PATHS_SHOWN, "other file")}` : "";
    const fixes = [...new Set(group.map((doubt) => doubt.fix.trim()))].join(fix[0] === "[" ? "\n\n" : "\n");
    return el(
      "div",
      { className: "doubt" },
      el("p", {}, badge("warning", kind), message),
      note(paths.slice(0, PATHS_SHOWN).join(", ") + rest),
      fixes && copyable(`fix-${at}`, fixes),
    );
  });
  const advice = note(
    "For the other reading, run the command, or add the block to the warehouse's runlake.toml and load again. ",
    el("code", {}, "runlake review"),
    " does that for you, or accepts the present reading.",
  );
  return (
    doubts.length > 0 &&
    sectionOf("Doubts", query, doubts, "kind path run message fix", advice, ...entries, noteOfRest(doubts))
  );
}

/** Buttons that go to these cards. The URL's fragment holds the state, so they cannot be links. @param {Child[]} cards */
export function contents(cards) {
  const buttons = cards.flatMap((each) => {
    if (!(each instanceof HTMLElement)) return [];
    function go() {
      /** @type {HTMLElement} */ (each).scrollIntoView();
      /** @type {HTMLElement} */ (each).focus({ preventScroll: true });
    }
    return button(`to-${each.ariaLabel}`, each.ariaLabel, go, { className: "quiet" });
  });
  return el("div", { className: "contents", role: "navigation", ariaLabel: "On this page" }, ...buttons);
}
