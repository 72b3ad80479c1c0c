"""Find the run that another logger of the same folder recorded too."""

from functools import reduce

from runlake.pipelines.model import layout
from runlake.pipelines.model.training import Training
from runlake.pipelines.normalize.logged_run import LoggedRun
from runlake.pipelines.reconcile.evidence.alignment import Aligned, align, begins_at_last_checkpoint
from runlake.pipelines.reconcile.evidence.twins import are_set_apart, comparison_metrics, is_excerpt, priority
from runlake.pipelines.reconcile.joining import join
from runlake.pipelines.reconcile.run_builder import RunBuilder
from runlake.pipelines.reconcile.run_index import RunIndex
from runlake.pipelines.settings import NO_FILE_SETTINGS


def join_better_logger(logged: LoggedRun, index: RunIndex) -> bool:
    """Add `logged` to the run of a logger with higher priority, if there is one."""
    builders = [
        builder
        for builder in _of_other_loggers(logged, index, better=True)
        if builder.came_from(logged) or not any(map(_is_excerpt, builder.logged_runs))
    ]
    for builder in builders:
        if aligned := align(_axis_for(logged, builder), logged.training):
            names = comparison_metrics(builder.main.curves, aligned.training.curves)
            _join(builder, logged, aligned, f"they agree in {'/'.join(names[0]) if names else 'their values'}")
            return True
    for builder in builders:
        if _continues(builder, logged):
            _join(builder, logged, Aligned(logged.training), "it goes on from the run's last checkpoint")
            return True
    return False


def of_lesser_logger(logged: LoggedRun, index: RunIndex) -> RunBuilder | None:
    """A stored run that so far only a logger with lower priority recorded."""
    builders = _of_other_loggers(logged, index, better=False)
    free = (each for each in builders if not each.logged_runs and not _is_excerpt(logged))
    return next((each for each in free if align(logged.training, each.main)), None)


def _is_excerpt(logged: LoggedRun) -> bool:
    """An excerpt stays a run of its own in its folder. It joins the original at the commit, which then leads."""
    return is_excerpt(logged.files[0].path, logged.training)


def _axis_for(logged: LoggedRun, builder: RunBuilder) -> Training:
    """What to align `logged` with. Past the last checkpoint, a log without steps takes them from the others."""
    if logged.training.step_unit != "row":
        return builder.main
    return reduce(join, (other for _, other in builder.joined if other.step_unit != "row"), builder.main)


def _continues(builder: RunBuilder, logged: LoggedRun) -> bool:
    is_expected = builder.came_from(logged) or any(each.cumulative for each in builder.logged_runs)
    return is_expected and not builder.superseded and begins_at_last_checkpoint(builder.main, logged.training)


def _join(builder: RunBuilder, logged: LoggedRun, aligned: Aligned, reason: str) -> None:
    builder.joins.append(f"{logged.files[0].path} is another log of the run: {reason}")
    builder.joined.append((logged, aligned.training))
    if aligned.unplaced:
        fault = f"these points have no step on the axis of the run's {builder.source_key.format} log"
        logged.files[0].reject(fault, count=aligned.unplaced, fault=False)


def _is_set_apart(builder: RunBuilder, logged: LoggedRun) -> bool:
    # A stored run that is not matched yet has no file to ask.
    settings = [each.files[0].settings for each in builder.logged_runs] or [NO_FILE_SETTINGS]
    return any(are_set_apart(each, logged.files[0].settings) for each in settings)


def _of_other_loggers(logged: LoggedRun, index: RunIndex, better: bool) -> list[RunBuilder]:
    """The runs whose main logger has a higher, or lower, priority than that of `logged`. The likeliest come first."""
    own = logged.source_key.format
    formats = [each for each in index.formats() if each != own and (priority(each) < priority(own)) == better]
    stem = layout.stem(logged.source_key.log_dir)
    return sorted(
        (builder for format in formats for builder in index.of_format(format) if not _is_set_apart(builder, logged)),
        key=lambda each: (
            not each.came_from(logged),
            layout.stem(each.source_key.log_dir) != stem,
            each.superseded,
            each.source_key,
        ),
    )
