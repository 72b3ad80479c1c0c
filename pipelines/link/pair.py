"""What can be measured of a pair of runs. Each feature is worked out when a rule first asks for it."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from runlake.pipelines.extract.registry import FORMATS
from runlake.pipelines.link import curves, parts, thresholds, trial_evidence
from runlake.pipelines.link.compare import alignment, attempts, resumes
from runlake.pipelines.link.compare.params import differing_params, is_core, resumed_folder
from runlake.pipelines.link.compare.samples import is_measured
from runlake.pipelines.link.corrections import correction_between
from runlake.pipelines.link.launches import are_numbered_alike, launch_of, resumes_another
from runlake.pipelines.link.run import LinkedRun, tracker_id
from runlake.pipelines.model import layout, points
from runlake.pipelines.model.links import Link, decode_links
from runlake.pipelines.model.param_roles import is_seed, names_input
from runlake.pipelines.model.rows import RunRow
from runlake.pipelines.model.training import Curves, Training, first_step

_BRIEF_CHARACTERS = 40
_PARAMS_NAMED = 3


@dataclass(eq=False)
class Pair:
    """Two runs and the features by which the rules decide how they relate."""

    first: LinkedRun
    second: LinkedRun
    """The later attempt, the part, or the log of the lower-priority logger, where the pair has such an order."""
    history: Curves | None = None
    """For two segments of one log: the curves of `first` joined with those of the attempts that it resumes."""
    are_paired_parts: bool = False
    may_trust_folder: bool = False
    """Whether sharing a run folder counts as evidence. It does only in the round that joins second loggers."""
    launched_between: bool = False
    """Whether their launcher began another training from scratch between the two."""

    # What the user and earlier releases said

    @cached_property
    def is_split(self) -> bool:
        return "split" in self._corrections

    @cached_property
    def is_merged(self) -> bool:
        return "merge" in self._corrections

    @cached_property
    def _corrections(self) -> set[str]:
        ours, theirs = (
            [each.row for each in run.segments if each.row.corrections] for run in (self.first, self.second)
        )
        return {found.command for a in ours for b in theirs if (found := correction_between(a, b))}

    @property
    def is_set_together(self) -> bool:
        """Whether `runlake.toml` gives both runs the same `run` name, and neither was superseded."""
        names = {run.setting.run if not run.superseded else None for run in (self.first, self.second)}
        return len(names) == 1 and None not in names

    @property
    def is_set_apart(self) -> bool:
        ours, theirs = self.first.setting, self.second.setting
        return ours.run != theirs.run if ours.run and theirs.run else bool(ours.separate or theirs.separate)

    @cached_property
    def fixed_links(self) -> Collection[str] | None:
        """The kinds of stored link between the two runs if their links are fixed, or None if they may be relinked.

        Fixed links are kept until a log is read again.
        """
        rows = [[segment.row for segment in run.segments] for run in (self.first, self.second)]
        if not all(row.links_fixed for side in rows for row in side):
            return None
        ids = [{row.run_id for row in side} for side in rows]
        links = ((link, others) for side, others in zip(rows, ids[::-1], strict=True) for link in _links_of(side))
        return {link.kind for link, others in links if link.other_id in others}

    # Where they lie

    @property
    def is_same_log(self) -> bool:
        return not self.first.source_keys.isdisjoint(self.second.source_keys)

    @property
    def is_cumulative(self) -> bool:
        return FORMATS[self.first.row.format].is_cumulative

    @property
    def is_second_logger(self) -> bool:
        """Whether `second` is a lower-priority logger's log in the run folder of `first`."""
        is_near = self.may_trust_folder and self.first.row.run_folder == self.second.row.run_folder
        return is_near and self.first.logger < self.second.logger and not self.is_of_a_trial

    @cached_property
    def is_captured_output(self) -> bool:
        """Whether one run is console output that the other's tracker captured, and the tracker has a measured curve."""
        return any(
            layout.is_captured_output(output.row.files[0])
            and tracker_folder(output.row) == tracker_folder(tracked.row)
            and tracked.logger < output.logger
            and any(is_measured(name) and len(tracked.values(name)) > 1 for name in tracked.comparable)
            for output, tracked in ((self.first, self.second), (self.second, self.first))
        )

    @cached_property
    def is_later_launch(self) -> bool:
        ours, theirs = launch_of(self.first.row.path), launch_of(self.second.row.path)
        return ours.series == theirs.series and ours.order < theirs.order

    @property
    def is_next_launch(self) -> bool:
        return self.is_later_launch and not self.launched_between

    @property
    def are_numbered_alike(self) -> bool:
        return self.first.logger == self.second.logger and are_numbered_alike(self.first.row.path, self.second.row.path)

    # Ids and params

    @property
    def has_other_id(self) -> bool:
        a, b = self.first.row, self.second.row
        return a.format == b.format and tracker_id(a) != tracker_id(b)

    @property
    def has_same_id(self) -> bool:
        """Whether both have one tracker id and share a point. Some trackers use the run's name as its id."""
        ours, theirs = self.first.training.curves, self.second.training.curves
        is_same = tracker_id(self.first.row) == (tracker_id(self.second.row) or False)
        return is_same and points.count(points.without(ours, theirs)) < self.first.points

    @property
    def has_same_bytes(self) -> bool:
        a, b = self.first.row, self.second.row
        return (a.digests[0], a.part) == (b.digests[0], b.part) and self.first.fingerprint == self.second.fingerprint

    @cached_property
    def differing_settings(self) -> list[str]:
        across_loggers = self.first.row.format != self.second.row.format
        return differing_params(self.first.params, self.second.params, across_loggers=across_loggers)

    @cached_property
    def changed_settings(self) -> list[str]:
        """The settings that differ, apart from those that a resume may change."""
        return differing_params(self.first.params, self.second.params, resuming=True)

    @property
    def core_settings_differ(self) -> bool:
        """Whether the learning rate, batch size, seed or weight decay differs.

        Other settings can differ within one training, between a config saved after it and one logged before it.
        """
        return any(map(is_core, self.differing_settings))

    @property
    def differences(self) -> str:
        keys = self.differing_settings or self.changed_settings
        ours, theirs = self.second.params, self.first.params
        named = [f"{key} is {_brief(ours[key])} here and {_brief(theirs[key])} there" for key in keys[:_PARAMS_NAMED]]
        return ", ".join([*named, *[f"{len(keys) - _PARAMS_NAMED} more params differ"] * (len(keys) > _PARAMS_NAMED)])

    # The same steps

    @cached_property
    def part(self) -> Training | None:
        return parts.as_part_of(self.first, self.second) if self.are_paired_parts else None

    @property
    def why_parts(self) -> str:
        return parts.why_parts(self.first, self.second)

    @cached_property
    def aligned(self) -> alignment.Aligned | None:
        return alignment.align(self.first.training, self.second.training)

    @property
    def aligned_by(self) -> str:
        return "/".join(alignment.comparison_metrics(self.first.training.curves, self.second.training.curves)[0])

    @property
    def goes_on_from_last_state(self) -> bool:
        is_current = self.is_cumulative and not self.first.superseded
        return is_current and alignment.begins_at_last_checkpoint(self.first.training, self.second.training)

    @cached_property
    def agreement(self) -> curves.Agreement | None:
        return curves.agreeing_curves(self.first, self.second)

    @property
    def is_one_the_last_step(self) -> bool:
        return curves.is_last_step_of(self.first, self.second) or curves.is_last_step_of(self.second, self.first)

    @cached_property
    def contradiction(self) -> str | None:
        """The evidence, other than params, that the runs are not two logs of one training, or None if there is none."""
        first, second = self.first, self.second
        if self.has_other_id:
            return f"they have different ids in {first.row.format}"
        if first.row.format == second.row.format and layout.are_separate_launches(first.row.path, second.row.path):
            return "they are separate launches"
        if len({layout.wandb_id(run.row.files[0]) for run in (first, second)} - {None}) > 1:
            return "they lie in the folders of two W&B runs"
        if first.fingerprint == second.fingerprint:
            return None
        is_one_script = first.keys_hash == second.keys_hash
        name = curves.differing_curve(first, second)
        # Two loggers can mean different things by one name, so a measured curve that agrees outweighs one that differs.
        if name and (is_one_script or not (self.agreement and any(map(is_measured, self.agreement[:2])))):
            return f"their {'/'.join(name)} differs at the same step"
        if is_one_script and (name := curves.mostly_differing_curve(first, second)):
            return f"one script wrote both, and their {'/'.join(name)} differs at most steps, as in a rerun"
        if (
            first.row.format == second.row.format
            and self.agreement
            and curves.clocks_differ(first, second, self.agreement)
        ):
            return "they were logged at different times, as in a rerun with the same seed"
        return None

    @property
    def may_be_twins(self) -> bool:
        return not self.differing_settings and not self.contradiction

    @property
    def is_without_effect(self) -> bool:
        """Whether the runs' settings differ although their measured curves are the same."""
        first, second = self.first, self.second
        if (first.keys_hash, first.last_step) != (second.keys_hash, second.last_step) or self.fixed_links is not None:
            return False
        return bool(self.differing_settings and not curves.differing_curve(first, second) and self.agreement)

    @property
    def is_one_shorter(self) -> bool:
        return self.first.last_step != self.second.last_step

    # A tuner's trial and a log

    @property
    def is_of_a_trial(self) -> bool:
        return self.first.is_trial != self.second.is_trial

    @property
    def log_and_trial(self) -> tuple[LinkedRun, LinkedRun]:
        return (self.second, self.first) if self.first.is_trial else (self.first, self.second)

    @cached_property
    def has_trial_number(self) -> bool:
        log, trial = self.log_and_trial
        return trial_evidence.trial_number(trial.row) in trial_evidence.numbers_in_path(log.row)

    @cached_property
    def drawn_param(self) -> str | None:
        return trial_evidence.drawn_param(*self.log_and_trial)

    @cached_property
    def loss_with_result(self) -> str | None:
        return trial_evidence.loss_with_result(*self.log_and_trial)

    @cached_property
    def curve_with_result(self) -> str | None:
        return next(("/".join(name) for name, _ in trial_evidence.curves_with_result(*self.log_and_trial)), None)

    @property
    def was_written_during_trial(self) -> bool:
        return trial_evidence.was_written_during(*self.log_and_trial)

    # Attempts

    @cached_property
    def fit(self) -> resumes.Fit | None:
        earlier, later = self.first.training, self.second.training
        if earlier.step_unit != later.step_unit or not (self.is_same_log or self.second.late_start):
            return None
        is_one_file = self.first.row.files[0] == self.second.row.files[0] and self.second.row.begins != "log"
        return resumes.resume_fit(self.history or earlier.curves, later.curves, is_one_file)

    @property
    def began_where_first_stopped(self) -> bool:
        return self.fit is not None and self.fit.abandoned_share < thresholds.ABANDONED_SHARE

    @cached_property
    def repeats_values(self) -> bool:
        shared = [name for name in self.second.comparable if name in self.first.comparable and is_measured(name)]
        digits = (resumes.repeated_digits(self.first.values(name), self.second.values(name)) for name in shared)
        return self.fit is not None and sum(digits) >= thresholds.REPEATED_DIGITS

    @cached_property
    def names_checkpoint(self) -> bool:
        """Whether the params of `second` say to resume from a checkpoint in the folder of `first`."""
        named = resumed_folder(self.second.params)
        folders = {folder_of(each.row) for each in self.first.segments} - {folder_of(self.second.row)}
        return bool(self.fit and named and any(f"/{folder}".endswith(f"/{named.lstrip('/')}") for folder in folders))

    @cached_property
    def proof_of_resume(self) -> str | None:
        """The evidence that `second` began from a checkpoint of `first`, in another log, or None if there is none."""
        if self.fit is None:
            return None
        if self.names_checkpoint:
            return "it names that run's checkpoint to resume from"
        if self.repeats_values:
            return "it repeats that run's values there"
        # A place or a name says little of a run with another seed, model or dataset.
        if any(is_seed(key) or names_input(key) for key in self.changed_settings):
            return None
        if self.is_next_launch and self.began_where_first_stopped:
            return "it is the next launch"
        return (
            "its name says that it is a resume" if self.is_called_a_resume and self.began_where_first_stopped else None
        )

    @property
    def is_called_a_resume(self) -> bool:
        """Whether `second` is in the same folder as `first`, and is named as a resume but not of some other run."""
        ours, theirs = self.first.row.path, self.second.row.path
        is_beside = layout.parent(ours) == layout.parent(theirs)
        return is_beside and "resum" in layout.basename(theirs).lower() and not resumes_another(ours, theirs)

    @property
    def goes_back_on_finished(self) -> bool:
        """Whether `first` had finished, and `second` starts before its last step."""
        training = self.first.training
        is_finished = training.metadata.status == "finished" or self.first.last_step >= (
            training.metadata.max_steps or 2**63
        )
        return is_finished and self.fit is not None and self.fit.abandoned_share > 0

    @property
    def stops_sooner(self) -> bool:
        return self.second.last_step <= self.first.last_step

    @property
    def is_same_history(self) -> bool:
        return attempts.same_history(self.first.training, self.second.training)

    @property
    def extends_history(self) -> bool:
        return attempts.overlap(self.first.training, self.second.training).agrees

    @property
    def is_rewritten(self) -> bool:
        """Whether the log was overwritten and `second` is its new start, rather than appended after `first`."""
        return self.second.row.begins == "log"

    @property
    def repeats_points(self) -> bool:
        return not self.second.points or attempts.repeats(self.first.training, self.second.training)

    @property
    def begins_later(self) -> bool:
        """Whether `second` starts well past step 0, and at a later step than `first` did."""
        return (self.second.late_start or 0) > max(first_step(self.history or self.first.training.curves), 0)

    @property
    def begins_past_the_end(self) -> bool:
        earlier, later = self.first.training, self.second.training
        is_late = self.second.late_start is not None or not self.second.comparable
        return is_late and earlier.step_unit == later.step_unit and first_step(later.curves) > self.first.last_step


def folder_of(row: RunRow) -> str:
    """Return the run's own folder, or the folder of its file if it has none."""
    is_file = not row.files[0].startswith("/", len(row.path)) and row.path == layout.without_rotation(row.files[0])
    return layout.parent(row.path) if is_file else row.path


def tracker_folder(row: RunRow) -> str:
    """Return the tracker's run folder for a segment. A tracker's log and its captured console output share it."""
    folder = layout.parent(row.files[0])
    return FORMATS.run_folder(folder) or folder


def _links_of(rows: list[RunRow]) -> list[Link]:
    return [link for row in rows for link in decode_links(row.evidence)]


def _brief(value: object) -> str:
    text = " ".join(str(value).split())
    return text if len(text) <= _BRIEF_CHARACTERS else f"{text[: _BRIEF_CHARACTERS - 3]}..."
