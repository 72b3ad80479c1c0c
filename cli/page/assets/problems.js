// What needs attention: the errors of the chosen runs, and all that did not load or is in doubt.
import { hasError } from "#catalog";
import { badge, clipped, el, note } from "#dom";
import { counted, shortened } from "#format";
import { doubtsSection, listing, section } from "#sections";
import { ask, report, sql } from "#source";
import { link } from "#state";

const ERRORS_SHOWN = 3;

/** Why the chosen runs need attention. @param {State} state @param {Run[]} runs @param {Finding[]} findings */
export function errors(state, runs, findings) {
  const { short } = shortened(runs);
  const failed = runs.filter(hasError);
  const items = failed.slice(0, ERRORS_SHOWN).map((run) => {
    const finding = findings.find((each) => each.run_id === run.run_id && each.severity === "error");
    const [kind, text] =
      run.state === "failed" ? ["failed", run.error ?? "Its tracker says so."] : [finding?.kind, finding?.message];
    const name = el("a", { id: `why-${run.run_id}`, href: link(state, { run: run.run_id }) }, clipped(short(run)));
    return el("li", { title: text }, badge("error", kind), name, " ", text);
  });
  const rest = failed.length - items.length;
  return (
    items.length > 0 &&
    el(
      "ul",
      { className: "errors", ariaLabel: "Errors" },
      ...items,
      rest > 0 && el("li", { className: "note" }, `and ${counted(rest, "more chosen run")} with errors`),
    )
  );
}

export async function problems() {
  const [doubts, files, rejects] = await Promise.all([ask("doubts"), ask("problems"), ask("rejects")]);
  return [
    report?.isPartial && note("This report is of some runs, and lists only their files."),
    doubtsSection(sql("doubts"), doubts),
    section(
      "Files that did not load",
      sql("problems"),
      listing(files, "status path reason rejected", "Every file loaded."),
    ),
    section("Rows set aside", sql("rejects"), listing(rejects, "path line byte_offset key raw reason count", "None.")),
  ];
}
