"""Checkpoints as the listing shows them."""

import shutil

from support import load, query, state, write

import runlake

BY_STEP = "step,epoch,val_loss\n9,0,{0}.5\n19,1,{0}.25\n29,2,{0}.75\n"


def saved(lake, columns):
    return query(lake, f"select run, parse_filename(path), {columns} from checkpoints order by run, path")


def test_names_are_put_on_the_runs_axis(tmp_path):
    weights = """
        lightning/checkpoints/epoch=1-step=20.ckpt lightning/checkpoints/last.ckpt
        yolo/weights/best.pt yolo/weights/epoch0.pt keras/weights.02-0.25.h5
        loop/epoch_1.pth loop/model_step_29.pt loop/best_model.pth loop/optimizer_step_29.pt loop/preds_epoch_1.pt
        loop/data.bin loop/global_step9/model_states.pt loop/global_step9/shard/0.pt loop/step_19/notes.png
        two/a_epoch_0.pt two/epoch_1.pt loop/epoch_2/model.pt
    """
    files = dict.fromkeys(weights.split(), "1234") | {
        "lightning/metrics.csv": BY_STEP.format(1),
        "yolo/results.csv": "epoch,train/box_loss,metrics/mAP50-95(B)\n1,3,0.1\n2,2,0.3\n3,1,0.2\n",
        "yolo/weights/last.pt": "1234",
        "keras/history.csv": "epoch,loss,val_loss\n0,3,4\n1,2,0.25\n",
        "loop/logs/metrics.csv": "step,epoch,val_loss,val_acc\n9,0,2.5,0.9\n19,1,2.25,0.8\n29,2,2.75,0.7\n",
        "loop/epoch_2/metrics.csv": "step,loss\n1,7\n",
        "two/a.csv": BY_STEP.format(3),
        "two/b.csv": BY_STEP.format(4),
    }
    lake = load(tmp_path, files)
    assert saved(lake, "step, logged_step, bytes") == [
        ("keras", "weights.02-0.25.h5", 1, 1, 4),
        ("lightning", "epoch=1-step=20.ckpt", 20, 19, 4),
        ("lightning", "last.ckpt", 29, None, 4),
        ("loop/logs", "best_model.pth", 9, None, 4),
        ("loop/logs", "epoch_1.pth", 19, None, 4),
        ("loop/logs", "global_step9", 9, 9, 8),
        ("loop/logs", "model_step_29.pt", 29, 29, 4),
        ("two/a", "a_epoch_0.pt", 9, 9, 4),
        ("yolo", "best.pt", 2, 2, 4),
        ("yolo", "epoch0.pt", 1, 1, 4),
        ("yolo", "last.pt", 3, 3, 4),
    ]
    best = "select checkpoint_step, checkpoint_value from best_checkpoints where run = 'lightning'"
    assert query(lake, best) == [(20, 1.25)]
    assert query(lake, "select count(*) from files") == [(7,)]


def test_deleting_weights_is_noticed_though_no_log_changed(tmp_path):
    history = [{"step": step, "eval_loss": step / 10} for step in (10, 20, 30)]
    files = {f"exp/checkpoint-{10 * n}/trainer_state.json": state(history[:n]) for n in (1, 2, 3)}
    parts = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors", "optimizer.pt"
    files |= {f"exp/checkpoint-{step}/{name}": "1234" for step in (10, 20, 30) for name in parts}
    lake, logs = load(tmp_path, files), tmp_path / "logs"
    assert saved(lake, "bytes")[0][2] == 12 + len(state(history[:1]))
    for step, name, best in ((10, parts[0], 20), (20, parts[1], 30), (30, parts[0], 10)):
        (logs / f"exp/checkpoint-{step}" / name).unlink()
        assert query(load(tmp_path, {}), "select checkpoint_step from best_checkpoints") == [(best,)]
    assert not runlake.ingest(logs, lake).changed


def test_files_follow_a_move_and_outlast_a_load_of_the_log_alone(tmp_path):
    files = {"a/metrics.csv": BY_STEP.format(1), "a/checkpoints/step_9.pt": "1", "a/checkpoints/step_19.pt": "1"}
    lake, logs = load(tmp_path, files), tmp_path / "logs"
    runlake.ingest(write(logs / "a/metrics.csv", BY_STEP.format(1) + "39,3,1.0\n"), lake)
    assert saved(lake, "on_disk, bytes") == [("a", "step_19.pt", True, 1), ("a", "step_9.pt", True, 1)]
    shutil.move(logs / "a", logs / "b")
    (logs / "b/checkpoints/step_9.pt").unlink()
    assert query(load(tmp_path, {}), "select path, on_disk, bytes from checkpoints order by step") == [
        (f"{logs}/b/checkpoints/step_9.pt", False, None),
        (f"{logs}/b/checkpoints/step_19.pt", True, 1),
    ]


def test_what_an_earlier_training_left_stays_with_it(tmp_path):
    load(tmp_path, {"a/metrics.csv": BY_STEP.format(1), "a/step_9.pt": "1", "a/step_29.pt": "1"})
    lake = load(tmp_path, {"a/metrics.csv": "step,epoch,val_loss\n9,0,7.5\n", "a/step_9.pt": "12"})
    assert saved(lake, "on_disk") == [
        ("a", "step_9.pt", True),
        ("a#1", "step_29.pt", True),
        ("a#1", "step_9.pt", False),
    ]
