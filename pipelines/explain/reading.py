"""Read files as a load would, and describe the result."""

import os
import tomllib
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from msgspec.structs import replace

from runlake.common.redaction import redact, redact_raw, redact_text
from runlake.pipelines.discover.sources import prefetching
from runlake.pipelines.discover.walk import discover, require_paths
from runlake.pipelines.doubts.folder import raise_doubts
from runlake.pipelines.explain.complete_settings import complete_settings
from runlake.pipelines.explain.results import DoubtReading, Explanation, FileReading, MetricReading, TrainingReading
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.console.reader import may_be_printed
from runlake.pipelines.extract.formats.console.trainings import read_text
from runlake.pipelines.extract.parsers.envelope import printed_blocks
from runlake.pipelines.extract.read import read_files, recording_failure
from runlake.pipelines.extract.registry import FORMATS
from runlake.pipelines.link.linker import trainings_in_logs
from runlake.pipelines.model.doubts import decode_doubts, encode_doubts
from runlake.pipelines.model.settings_text import exact_glob, files_block
from runlake.pipelines.model.templates import TemplateReport
from runlake.pipelines.model.training import Training, first_step, last_step
from runlake.pipelines.normalize.folder import normalize_logs
from runlake.pipelines.settings import FileSettings, Settings, parse_settings, read_settings
from runlake.warehouse.storage.location import Warehouse


def explain(path: str | os.PathLike[str], warehouse: Warehouse = None, *, settings: str = "") -> Explanation:
    """Describe how a load would read a file, a folder or a URL. Nothing is written.

    `settings` is TOML to try on top of the warehouse's: either `[[files]]` blocks and `[aliases]`, or only the keys
    of one block, as in `split = "eval"`, which then apply to all of `path`.
    """
    require_paths([given := os.fspath(path)])
    chosen = _with_trial(read_settings(warehouse), settings) if settings.strip() else read_settings(warehouse)
    listing = discover([given], FORMATS)
    files = (File(listed, chosen.for_file(listed.path)) for listed in listing.files.values())
    readings = []
    for _, together in groupby(sorted(files, key=lambda file: (file.folder, file.name)), lambda file: file.folder):
        folder = list(together)
        with prefetching(file.listed for file in folder):
            for file, trainings in _read(folder, chosen).items():
                name = next((scope.below_root(file.path) for scope in listing.scopes.values()), file.path)
                readings.append(_describe(file, name, trainings, chosen if listing.named else None))
    return Explanation(readings, not listing.named, dict(listing.unlisted))


def _with_trial(saved: Settings, text: str) -> Settings:
    try:
        is_one_block = tomllib.loads(text).keys().isdisjoint(("files", "aliases"))
        has_glob = "glob" in tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        is_one_block = has_glob = False
    opening = "[[files]]\n" + ("" if has_glob else 'glob = "*"\n') if is_one_block else ""
    trial = parse_settings(opening + text, "The settings to try")
    return replace(saved, files=(*saved.files, *trial.files), aliases=saved.aliases | trial.aliases)


def _read(files: list[File], settings: Settings) -> dict[File, list[Training]]:
    segments, sidecars = normalize_logs(read_files(files), settings)
    raise_doubts(files, segments)
    trainings: dict[File, list[Training]] = {file: [] for file in files}
    by_path = {file.path: file for file in files}
    for run in trainings_in_logs(segments, settings):
        for path in {path for segment in run.segments for path in segment.row.files}:
            trainings[by_path[path]].append(run.training)
    for sidecar in sidecars:
        sidecar.file.status, trainings[sidecar.file] = "loaded", sidecar.results or []
        sidecar.file.reason = f"{len(sidecar.params):,} param{'s' * (len(sidecar.params) != 1)} for a run beside it."
    for file in (file for file in files if file.scores):
        file.reason = f"{len(file.scores):,} score{'s' * (len(file.scores) != 1)} for `benchmarks`, and no training."
    return trainings


def _describe(file: File, name: str, trainings: list[Training], settings: Settings | None) -> FileReading:
    """Describe how one file was read. Without `settings`, omit whatever needs a second reading.

    `name` is the name to show for the file.
    """
    points = Counter[tuple[str, str, str]]()
    for training in trainings:
        for metric, curve in training.curves.items():
            points[curve.origins[0].key, metric.split, metric.metric] += len(curve)
    left = Counter[str]()
    for reject in (each for each in file.rejects if each.reason not in file.unused_settings):
        left[f"{reject.key}: {reject.reason}" if reject.key else reject.reason] += reject.times
    templates = _templates(file) if settings else file.templates

    def read_with(other: FileSettings) -> list[Training]:
        return next(iter(_read([File(file.listed, other)], settings or Settings()).values()))

    return FileReading(
        path=file.path,
        name=name,
        status=file.status,
        format=file.format.name if file.format else None,
        reason=redact_raw(None, file.reason),
        faults=file.rejected,
        trainings=[_summary(training) for training in trainings if training.curves],
        metrics=[MetricReading(*key, count) for key, count in points.items()],
        params=dict(redact({key: value for training in trainings for key, value in training.params.items()})),
        repairs=file.repairs,
        left=list(left.items()),
        unused_settings=file.unused_settings,
        doubts=[
            DoubtReading(each.kind, each.message, files_block([exact_glob(file.path)], each.fix) if each.fix else "")
            for each in decode_doubts(encode_doubts(file.doubts))
        ],
        templates=[
            each._replace(examples=tuple(map(redact_text, each.examples)), pattern=redact_text(each.pattern))
            for each in templates
        ],
        settings=redact_text(complete_settings(file, templates, trainings, read_with)) if settings else "",
    )


def _summary(training: Training) -> TrainingReading:
    curves, replaced = training.curves, sum(map(len, training.replaced.values()))
    return TrainingReading(
        training.group, training.step_unit, first_step(curves), last_step(curves), len(curves), replaced
    )


def _templates(file: File) -> Sequence[TemplateReport]:
    """Return the reports on the file's templates of line, parsing it now if a load would have skipped it."""
    format, again = file.format.name if file.format else "", File(file.listed, file.settings)
    if file.status != "loaded" and not file.templates and format != "notebook" and file.settings.role != "ignore":
        with recording_failure([again]):
            return read_text(again, printed_blocks(again)).templates if may_be_printed(again) else ()
    return file.templates
