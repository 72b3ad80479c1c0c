import pytest
from logs import file_of, log_of, only, points, table, trainings_of

from runlake.pipelines.extract.errors import Unreadable
from runlake.pipelines.extract.formats import csv
from runlake.pipelines.extract.limits import MAX_METRICS
from runlake.pipelines.extract.log import Series
from runlake.pipelines.model.vocabulary import is_axis, is_metric


def names_of(*keys, **settings):
    curves = only(log_of([{"step": 1} | dict.fromkeys(keys, 0.5)]), **settings).curves
    by_key = {curve.origins[0].key: "/".join(name) for name, curve in curves.items()}
    return [by_key[key] for key in keys]


NAMES = {
    "train/loss": "loss|train_loss|training_loss|train/loss|Loss/train|Training Loss|trainLoss|train|lm loss|"
    "train_loss_step|epoch_loss|total_loss|avg_train_loss|ray/tune/loss|loss_train",
    "eval/loss": "eval_loss|val_loss|valid_loss|validation/loss|Val Loss|eval|valloss|val_loss_epoch|train/val_loss",
    "test/accuracy": "test_acc|test/accuracy|Accuracy/Test|test_acc_epoch",
    "train/learning_rate": "lr|LR|learning_rate|Learning Rate|train_lr|lr-Adam",
    "train/max_memory_allocated_gb": "max_memory_allocated (GB)",
    "eval/g0_loss": "eval_g0_loss",
    "train/rewards_chosen": "rewards/chosen",
    "eval/map50_b": "metrics/mAP50(B)",
    "eval/bbox_ap": "bbox/AP",
    "eval/wer": "Wer|WER",
    "eval/rougel": "eval_rougeL|RougeL",
    "eval/loss_step": "val_loss_step",
    "eval/accuracy": "va_acc|vl_acc",
    "eval/r2": "r2_val",
    "test/error": "error_test",
    "eval/te_bleu": "te_bleu",
    "train/q_val": "q_val",
    "train/потери_сети": "Потери сети",
    "train/हानि": "हानि",
    "eval/损失": "验证损失",
    "train/unnamed": "%",
}


@pytest.mark.parametrize(("key", "name"), [(key, name) for name, keys in NAMES.items() for key in keys.split("|")])
def test_spellings_fold(key, name):
    assert names_of(key) == [name]


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ("train_loss loss", "train/train_loss train/loss"),
        ("acc accuracy", "eval/acc eval/accuracy"),
        ("Loss loss", "train/loss_2 train/loss"),
        ("val_loss valid_loss", "eval/loss eval/valid_loss"),
        ("train_loss_epoch train_loss_step", "train/loss_epoch train/loss"),
        ("val_loss_step val_loss_epoch", "eval/loss_step eval/loss"),
        ("total_loss loss", "train/total_loss train/loss"),
        ("wer val_wer", "train/wer eval/wer"),
        ("acc val_acc", "train/accuracy eval/accuracy"),
        ("train_loss val_loss Accuracy time", "train/loss eval/loss eval/accuracy train/time"),
        ("loss val_loss accuracy", "train/loss eval/loss eval/accuracy"),
        ("loss accuracy val_loss", "train/loss train/accuracy eval/loss"),
        ("loss val_acc f1", "train/loss eval/accuracy eval/f1"),
        ("loss NDCG@10 HR@10 Acc@1", "train/loss eval/ndcg_10 eval/hr_10 train/acc_1"),
        ("loss v_loss mean_val_score", "train/loss eval/loss eval/mean_score"),
        ("val_loss memory", "eval/loss eval/memory"),
    ],
)
def test_keys_beside_each_other(keys, names):
    assert names_of(*keys.split()) == names.split()


def test_a_key_without_a_split_takes_its_entrys():
    log = log_of([{"step": 1, "loss": 2, "mem": 10}, {"step": 1, "eval_loss": 3, "mem": 20}])
    found = points(only(log).curves)
    assert (found["train/mem"], found["eval/mem"]) == ([(1, 10)], [(1, 20)])


def test_aliases_match_keys_and_folded_names():
    aliases = {"CE": "loss", "score": "val/Dice Score", "eval/top1": "accuracy"}
    names = names_of("CE", "loss", "Score", "val_top1", aliases=aliases)
    assert names == ["train/loss", "train/loss_2", "eval/dice_score", "eval/accuracy"]


def test_the_reader_may_give_the_split_and_the_name():
    log = log_of([{"step": 0, "epoch_acc": 1}], marked=True)
    log.numbers[0].split, log.numbers[0].name = "eval", "acc"
    ((name, curve),) = only(log).curves.items()
    assert (name, curve.origins) == (("eval", "accuracy"), (("epoch_acc", 7, f"csv/{csv.FORMAT.version}"),))


def test_phases_other_than_splits_go_into_the_name():
    log = table("epoch,phase,loss", (1, "Train", 1), (1, "valid", 2), (1, "val_ood", 3), (2, "val", 4))
    assert points(only(log).curves) == {
        "train/loss": [(1, 1)],
        "eval/loss": [(1, 2), (2, 4)],
        "eval/ood_loss": [(1, 3)],
    }


def test_too_many_metrics_are_refused():
    log = table("step,loss", (1, 1))
    log.numbers += [Series(f"m{index}", log.numbers[0].rows, log.numbers[0].values) for index in range(MAX_METRICS)]
    with pytest.raises(Unreadable, match="limit of 50,000"):
        trainings_of(log)


def test_vocabulary_tells_logs_from_data_sets():
    assert all(map(is_axis, ["Step", "global_step", "Iter.", "time/total_timesteps", "train/epoch", "Época", "_step"]))
    assert not any(map(is_axis, ["id", "batch", "steps_per_second", "epoch_loss", "eval_steps", "time"]))
    assert all(map(is_metric, ["Val Loss", "val_acc", "LearningRate", "train/grad_norm", "metrics/mAP50(B)"]))
    assert not any(map(is_metric, ["text", "label", "account", "glossary", "map_id"]))


@pytest.mark.parametrize(
    ("column", "training", "evaluation"),
    [("event", "train", "eval"), ("type", "train_step", "validation"), ("tag", "step", "eval_end")],
)
def test_events_give_the_split_whatever_other_events_there_are(column, training, evaluation):
    rows = [(training, 1, 3.0), (training, 2, 2.0), (evaluation, 2, 2.5), ("checkpoint", 2, None), ("done", 2, None)]
    assert points(only(table(f"{column},step,loss", *rows)).curves) == {
        "train/loss": [(1, 3), (2, 2)],
        "eval/loss": [(2, 2.5)],
    }


def test_stages_that_only_begin_like_a_split_are_runs():
    rows = [(stage, step, 1 / step) for stage in ("train_head", "train_all") for step in (1, 2, 3)]
    assert [each.group for each in trainings_of(table("stage,step,loss", *rows))] == ["train_head", "train_all"]


def test_columns_named_like_splits_are_no_losses_beside_a_plain_loss():
    curves = only(table("epoch,loss,val,test", (1, 2.0, 0.7, 0.8))).curves
    assert points(curves) == {"train/loss": [(1, 2)], "eval/value": [(1, 0.7)], "test/value": [(1, 0.8)]}


@pytest.mark.parametrize(
    "keys",
    ["metrics.loss,metrics.val_loss", "train_metrics.loss,val_metrics.loss", "main/loss,validation/main/loss"],
)
def test_a_wrapper_is_no_part_of_a_name(keys):
    assert points(only(table(f"step,{keys}", (1, 2.0, 3.0))).curves) == {"train/loss": [(1, 2)], "eval/loss": [(1, 3)]}


@pytest.mark.parametrize(
    ("name", "header", "splits"),
    [
        ("val.csv", "epoch,loss,acc", {"eval"}),
        ("Validation-log.tsv", "epoch,loss,acc", {"eval"}),
        ("val.csv", "epoch,loss,val_acc", {"train", "eval"}),
        ("test.csv", "epoch,loss,acc", {"train"}),
        ("interval.csv", "epoch,loss,acc", {"train"}),
    ],
)
def test_a_file_named_for_validation_gives_bare_keys_their_split(name, header, splits):
    curves = only(table(header, (1, 2.0, 0.5), file=file_of(name=name))).curves
    assert {each.split for each in curves} == splits


@pytest.mark.parametrize("word", ["val", "valid", "validation", "eval", "evaluation", "dev"])
def test_every_word_for_a_split_works_glued_to_a_metric_and_before_a_counter(word):
    training = only(table(f"{word}_step,{word}loss", (5, 2.0), (9, 1.0)))
    assert points(training.curves) == {"eval/loss": [(5, 2.0), (9, 1.0)]}
