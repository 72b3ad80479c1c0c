"""The page hides no spike, no difference and no fault. What is drawn is judged by its pixels."""

import json
import shutil

import numpy as np
import pytest
from browser import DENSITIES, IN_BOTH, coverage, serving
from page_logs import SPIKE_AT, csv, reported
from support import load, query

import runlake

pytestmark = pytest.mark.services


def peak(tab, name, step):
    """The highest value near a step at which a line's colour is at least half as strong as in the legend."""
    ink, steps, values = tab.ink("loss", tab.colours()[name])
    (rows,) = np.nonzero(ink[:, np.abs(steps - step) < 3 * tab.density * (steps[1] - steps[0])].max(axis=1) > 0.5)
    return values[rows.min()]


@IN_BOTH
@DENSITIES
def test_a_spike_shows_in_a_long_curve_and_in_its_group(visit, long_curves, density):
    tab = visit(long_curves, "#q=seed&sort=run", density=density)
    assert peak(tab, "seed-0", SPIKE_AT) == pytest.approx(9, abs=0.1)
    assert peak(tab, "seed-0", SPIKE_AT + 5000) < 1.5
    tab.do("select_option", "#group", "config_id")
    (group,) = tab.colours()
    assert peak(tab, group, SPIKE_AT) == pytest.approx(9, abs=0.1)
    tab.drag("loss", 10_000, 90_000)
    assert peak(tab, group, SPIKE_AT) == pytest.approx(9, abs=0.1)


@IN_BOTH
@DENSITIES
def test_a_smoothed_line_stands_out_of_80_000_noisy_points(visit, long_curves, density):
    tab = visit(long_curves, "#q=noisy&smooth=0.99&zoom=10000&zoom=90000", density=density)
    ink, _, values = tab.ink("loss", tab.colours()["noisy"])
    assert np.median(ink[np.abs(values - 5) < 0.3].max(axis=0)) > 0.8
    assert 0.1 < np.median(ink[(values > 6) & (values < 6.5)]) < 0.3
    assert tab.notes("loss") == ["The mean and range of each pixel's points."]


def test_the_pointer_finds_a_spike_among_many_points(visit, long_curves):
    tab = visit(long_curves, "#q=seed-0&zoom=10000&zoom=90000")
    tab.point_at("loss", SPIKE_AT + 40, height=0.9)
    assert tab.rows("#tooltip") == [["seed-0", f"{SPIKE_AT:,}", "9"]]


@IN_BOTH
@DENSITIES
def test_a_png_has_the_title_the_axes_and_the_legend(visit, report, density):
    tab = visit(report, "#q=trial&x=epoch&smooth=0.6", density=density)
    name, content = tab.download("#png-loss")
    image = tab.decoded(content)
    assert name == "loss.png" and image.shape[1] == 932 * density
    title, plot, legend = np.split(image, [40 * density, 500 * density])
    for text in title, plot[:, : 50 * density], plot[-34 * density : -18 * density], plot[-14 * density :]:
        assert (text.max(axis=2) < 170).sum() > 20 * density
    for colour in tab.colours().values():
        assert (coverage(plot, colour) > 0.8).sum() > 200 * density
        assert (coverage(legend, colour) > 0.95).sum() >= 100 * density**2
    written = tab.page.evaluate("() => window.written")
    assert {"loss (smoothing 0.6)", "epoch", "train", "eval"} <= set(written)
    assert sum(text.endswith("/trial-0.015-1") for text in written) == 1


def test_a_whole_epoch_is_its_last_batch_for_a_run_and_a_group(visit, tmp_path):
    files = {}
    for seed in 1, 2:
        losses = [9 - step / 2 + seed / 4 for step in range(12)]
        files[f"seed-{seed}/log.csv"] = csv(step=range(12), epoch=[step // 4 for step in range(12)], loss=losses)
        files[f"seed-{seed}/config.json"] = json.dumps({"seed": seed, "lr": 0.1})
    files["by-epoch.csv"] = csv(epoch=[1, 2, 3], loss=[0.9, 0.7, 0.6])
    tab = visit(reported(load(tmp_path, files)), "#q=seed&x=epoch")
    tab.point_at("loss", 1)
    assert ["seed-1", "7", "5.75", "6.5", "5.75 to 7.25"] in tab.rows("#tooltip")
    tab.do("select_option", "#group", "learning_rate")
    tab.point_at("loss", 1)
    assert tab.rows("#tooltip") == [["learning_rate=0.1 (2)", "1", "5.875", "6.625", "5.75 to 7.5", "2"]]

    for view, name in ("#q=by-epoch", "epoch"), ("#q=seed", "step"), ("#q=seed&x=epoch", "epoch"):
        tab = visit(reported(tmp_path / "lake"), view)
        tab.point_at("loss", 2)
        assert tab.texts("#tooltip th")[0] == f"{name} 2" and name in tab.painted("loss")["texts"]


def test_differences_are_neither_hidden_nor_made_up(visit, tmp_path):
    files = {}
    for at, name in enumerate("ab"):
        params = {"ids": [at] * 200, "prompt": "word " * 300 + name, "one": [1, 1.0][at], "same": [0] * 200}
        params |= {"variant": f"without-{name}", "output_dir": f"/out/{name}", **{f"x{n}": at + n for n in range(9)}}
        files |= {
            f"{name}/config.json": json.dumps(params),
            f"{name}/log.csv": csv(step=[1, 2], loss=[at + 2.5, 1 + at]),
        }
    tab = visit(reported(load(tmp_path, files)), "#view=compare")
    differing = {"ids", "prompt", "variant", "output_dir", *(f"x{n}" for n in range(9))}
    assert {key for key, *_ in tab.rows("[aria-label='Params that differ']")} == differing
    assert "Equal in all, and left out: 2 params." in tab.texts(".note")
    tab.do("click", "#tab-table")
    assert "variant" in tab.texts("#list th") and tab.texts("#more-params") == ["5 more params differ: show"]
    tab.do("click", "#more-params")
    assert {*tab.texts("#list th")} & {*differing, "one", "same"} == differing and not tab.texts("#more-params")


def test_a_damaged_run_does_not_look_healthy_and_every_file_has_a_reason(visit, tmp_path):
    files = {
        "lossy/log.csv": csv(step=[1, 2, *["?"] * 198], loss=np.linspace(3, 1, 200)),
        "unset/log.csv": csv(step=[1, 2], loss=[5.5, 4.5]),
        "unset/config.json": '{"lr": ',
        "moved/log.csv": csv(step=[1, 2, 3, 4], loss=[8.13, 7.27, 6.91, 6.55]),
        "gone/log.csv": csv(step=[1, 2], loss=[0.5, 0.25]),
    }
    lake = load(tmp_path, files)
    (tmp_path / "logs/moved").rename(tmp_path / "logs/here")
    shutil.rmtree(tmp_path / "logs/gone")
    runlake.ingest(tmp_path / "logs", lake)
    with serving(tmp_path, "-w", lake) as url:
        tab = visit(url, "#sort=run")
        flags = [name.partition("stopped")[::2] for name, _ in tab.rows("#list")]
        ((rejected,),) = query(lake, "select max(rejected) from files")
        assert flags == [("gone", ""), ("here", ""), ("lossy", f"doubt{rejected} set aside"), ("unset", "doubt")]
        tab.do("click", "#only-warning")
        assert tab.texts("#list tbody a") == ["lossy", "unset"]
        tab.do("click", "#tab-problems")
        rows = tab.rows("[aria-label='Files that did not load']")
        assert [path for _, path, *_ in rows] == ["lossy/log.csv", "gone/log.csv", "unset/config.json"]
        assert all(reason for _, _, reason, _ in rows)
