"""The table of decisions. The first rule that applies to a pair gives its verdict, and only proof joins two runs.

The numbers that the rules depend on are in `thresholds.py`, and the features that they ask for in `pair.py`.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from runlake.pipelines.link.pair import Pair
from runlake.pipelines.model.links import Link

Verdict = Literal["same", "part", "resume", "fork", "maybe", "unrelated"]


class LinkRule(NamedTuple):
    """One row of the table of decisions: if `applies` is true of a pair, the pair gets `verdict`."""

    verdict: Verdict
    applies: Callable[[Pair], object]
    reason: str
    """A `str.format` template for the reason shown to users, with the field `pair`. "It" means the second run."""
    doubt: str | None = None
    """For a rule that joins on weak evidence: why the link may be wrong."""


class Decision(NamedTuple):
    rule: LinkRule
    pair: Pair

    @property
    def verdict(self) -> Verdict:
        return self.rule.verdict

    @property
    def reason(self) -> str:
        return self.rule.reason.format(pair=self.pair)

    def link(self) -> Link:
        assert self.rule.verdict != "unrelated"
        pair = self.pair
        step = None if self.verdict in ("same", "part") else pair.fit.step if pair.fit else pair.second.late_start
        link = pair.second.link_to(pair.first, self.rule.verdict, self.reason, step)
        return replace(link, is_same_log=pair.is_same_log, doubt=None if pair.is_merged else self.rule.doubt)


_CORRECTIONS = [
    LinkRule("unrelated", lambda p: p.is_split, "`runlake split` set them apart"),
    LinkRule("unrelated", lambda p: not p.is_same_log and p.is_set_apart, "runlake.toml sets them apart"),
    LinkRule("resume", lambda p: "resume" in (p.fixed_links or ()), "an earlier release of runlake linked them"),
    LinkRule(
        "same", lambda p: {"same", "copy"} & {*(p.fixed_links or ())}, "an earlier release of runlake linked them"
    ),
    LinkRule(
        "unrelated", lambda p: p.fixed_links is not None, "an earlier release left them apart, and their logs are gone"
    ),
]

_SAVED_STATES = [
    LinkRule("resume", lambda p: p.extends_history and p.is_same_history, "its history goes on from the other's"),
    LinkRule("unrelated", lambda p: p.changed_settings, "{pair.differences}"),
    LinkRule(
        "resume", lambda p: p.is_same_history, "they have the same planned steps, and agree through a saved checkpoint"
    ),
    LinkRule("unrelated", lambda p: True, "their histories differ"),
]

_ONE_LOG = [
    LinkRule(
        "unrelated", lambda p: p.second.row.begins == "new training", "the log says that the earlier training was over"
    ),
    LinkRule("fork", lambda p: p.changed_settings and p.fit, "{pair.fit.reason}, but {pair.differences}"),
    LinkRule("unrelated", lambda p: p.changed_settings, "{pair.differences}"),
    LinkRule("resume", lambda p: p.is_rewritten and p.repeats_points, "the log was written anew, with the same values"),
    LinkRule("resume", lambda p: p.began_where_first_stopped or p.repeats_values, "{pair.fit.reason}"),
    LinkRule("resume", lambda p: p.fit, "{pair.fit.reason}", doubt="that replaces most of the earlier points"),
    LinkRule(
        "resume",
        lambda p: p.is_rewritten and p.begins_past_the_end,
        "the log was written anew, and begins past the last step that it had",
        doubt="its values do not go on from the earlier ones, or many steps are missing",
    ),
    LinkRule(
        "maybe",
        lambda p: p.is_rewritten and p.begins_later,
        "the log was written anew from step {pair.second.late_start}, but its values do not fit the earlier ones",
    ),
    LinkRule(
        "unrelated", lambda p: True, "the log starts over, and does not continue from its earlier steps and values"
    ),
]

# A run folder holds few trainings, so fewer values rule out chance there than between any two runs of a warehouse.
IN_ONE_FOLDER = [
    LinkRule(
        "same",
        lambda p: p.is_second_logger and p.aligned and not p.core_settings_differ,
        "they lie in one run folder, and agree in {pair.aligned_by}",
    ),
    LinkRule(
        "same",
        lambda p: p.is_second_logger and p.goes_on_from_last_state and not p.core_settings_differ,
        "it lies in the run's folder, and goes on from the run's last checkpoint",
    ),
]

PARTS = [LinkRule("part", lambda p: p.part, "{pair.why_parts}")]

_TWO_LOGS = [
    *PARTS,
    *IN_ONE_FOLDER,
    LinkRule("same", lambda p: p.is_captured_output and p.agreement, "they agree in {pair.agreement}"),
    LinkRule("same", lambda p: p.is_captured_output, "the tracker captured it as that run's console output"),
    LinkRule("same", lambda p: p.has_same_bytes and p.may_be_twins, "their logs have the same bytes"),
    LinkRule(
        "same",
        lambda p: p.has_same_id and p.may_be_twins,
        "both have the {pair.first.row.format} id {pair.first.row.part}",
    ),
    LinkRule(
        "maybe",
        lambda p: p.are_numbered_alike and p.is_one_shorter and not p.fit and p.may_be_twins and p.agreement,
        "they agree in {pair.agreement}, but so do the runs of a sweep until one of them crashes",
    ),
    LinkRule("same", lambda p: p.may_be_twins and p.agreement, "they agree in {pair.agreement}"),
    LinkRule(
        "same",
        lambda p: p.is_one_the_last_step and p.may_be_twins,
        "one holds only the other's last step, with the same precise values",
    ),
    LinkRule("fork", lambda p: p.proof_of_resume and p.changed_settings, "{pair.fit.reason}, but {pair.differences}"),
    LinkRule("fork", lambda p: p.proof_of_resume and p.has_other_id, "{pair.fit.reason}, but it has an id of its own"),
    LinkRule(
        "fork", lambda p: p.proof_of_resume and p.goes_back_on_finished, "{pair.fit.reason}, but that run had finished"
    ),
    LinkRule("fork", lambda p: p.proof_of_resume and p.stops_sooner, "{pair.fit.reason}, but that run got further"),
    LinkRule("resume", lambda p: p.proof_of_resume, "{pair.fit.reason}; {pair.proof_of_resume}"),
    LinkRule(
        "maybe",
        lambda p: (
            p.began_where_first_stopped
            and not (p.stops_sooner or p.goes_back_on_finished or p.changed_settings or p.has_other_id)
        ),
        "{pair.fit.reason}, but nothing proves that it went on from that run",
    ),
    LinkRule(
        "maybe",
        lambda p: (
            p.first.logger != p.second.logger and len(p.differing_settings) == 1 and not p.contradiction and p.agreement
        ),
        "they agree in {pair.agreement}, but {pair.differences}",
    ),
    LinkRule("unrelated", lambda p: p.differing_settings, "{pair.differences}"),
    LinkRule("unrelated", lambda p: p.contradiction, "{pair.contradiction}"),
    LinkRule(
        "unrelated", lambda p: True, "no curve agrees in enough digits, and neither begins where the other stopped"
    ),
]

# The strongest evidence comes first. A drawn param alone proves nothing, since the best trial is often trained again.
OF_A_TRIAL = [
    LinkRule("unrelated", lambda p: p.differing_settings, "{pair.differences}"),
    LinkRule("same", lambda p: p.agreement, "the trial reported the log's values: they agree in {pair.agreement}"),
    LinkRule("same", lambda p: p.loss_with_result, "the trial's result is the log's {pair.loss_with_result}"),
    LinkRule(
        "same",
        lambda p: p.drawn_param and (p.has_trial_number or p.curve_with_result or p.was_written_during_trial),
        "the log has the {pair.drawn_param} that the trial drew, and also its number, its result or its time",
    ),
    LinkRule(
        "maybe",
        lambda p: p.drawn_param,
        "the log has the {pair.drawn_param} that the trial drew, but so would a later training with those settings",
    ),
    LinkRule(
        "maybe",
        lambda p: p.has_trial_number and p.curve_with_result,
        "the log has the trial's number, and its result as {pair.curve_with_result}, but other trials may share that",
    ),
    LinkRule("unrelated", lambda p: True, "the log has neither the trial's values nor a param that it drew"),
]
TIED_TRIALS = "but another trial or log fits as well"


def decide(pair: Pair) -> Decision:
    rules = (_SAVED_STATES if pair.is_cumulative else _ONE_LOG) if pair.is_same_log else _TWO_LOGS
    rules = OF_A_TRIAL if pair.is_of_a_trial else rules
    return Decision(next(rule for rule in (*_CORRECTIONS, *rules) if rule.applies(pair)), pair)


def decide_by(pair: Pair, rules: Sequence[LinkRule]) -> Decision | None:
    """Decide a pair by `rules` alone, which is cheaper than `decide`.

    Return None if none of them applies, or if a correction or a fixed link takes precedence.
    """
    rule = next((rule for rule in (*_CORRECTIONS, *rules) if rule.applies(pair)), None)
    return Decision(rule, pair) if rule and rule in rules else None
