import contextlib
import gzip
import math
import random

import pytest
from support import EXAMPLES, as_file, write

from runlake.pipelines.extract import text
from runlake.pipelines.extract.content import HEAD_BYTES
from runlake.pipelines.extract.errors import NotALog, Unreadable
from runlake.pipelines.extract.formats.csv import reader as csv

CLEAN = "step,loss,acc\n100,0.5,0.25\n200,1234.5,0.75\n300,-0.125,1\n"
VALUES = {"step": [100, 200, 300], "loss": [0.5, 1234.5, -0.125], "acc": [0.25, 0.75, 1]}


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.csv", **settings):
        file = as_file(write(tmp_path / name, content), **settings)
        assert csv.claims(file)
        logs = list(csv.read(file))
        return logs[0] if len(logs) == 1 else logs

    return read


def values(log):
    return {column.key: column.values.tolist() for column in log.numbers}


def cells(log):
    return {
        (int(log.lines[row]), column.key): repr(value)
        for column in log.numbers
        for row, value in zip(column.rows, column.values.tolist(), strict=True)
    }


def rejected_lines(log):
    return sorted(reject.line for reject in log.file.rejects)


def each_line(pattern, content=CLEAN):
    return "".join(pattern.format(line=line, n=n) for n, line in enumerate(content.splitlines(), 1))


SAVED = {
    "clean": CLEAN,
    "no last newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "padded bars": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", " "),
    "aligned": "  step  loss   acc\n------  ----  ----\n   100   0.5  0.25\n200  1234.5  0.75\n300  -0.125  1\n",
    "printed data frame": "   step  loss  acc\n0  100  0.5  0.25\n1  200  1234.5  0.75\n2  300  -0.125  1\n",
    "header with another separator": CLEAN.replace(",", " ", 2),
    "savetxt": "# " + CLEAN.replace(",", " "),
    "padded": CLEAN.replace(",", " ,  "),
    "quoted": each_line('"{line}"\n').replace(",", '","'),
    "quoted and padded": each_line('"{line}"\n').replace(",", '", "'),
    "sep line": "sep=:\n" + CLEAN.replace(",", ":"),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal comma": 'step,loss,acc\n100,"0,5","0,25"\n200,"1234,5","0,75"\n300,"-0,125",1\n',
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1\xa0234"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "titles": "Training loss,,\n,,\nlr,0.001\nepochs,10\n# made on 3 May, by step\n\n" + CLEAN,
    "group row": "Details,Values,\n" + CLEAN,
    "units": CLEAN.replace("acc\n", "acc\n,-,%\n"),
    "comments and blanks": CLEAN.replace("\n200", "\n\n# resumed, 1, 2\n,,\n   \n200") + ",,\n\n",
    "trailing separators": each_line("{line},\n"),
    "trailing separators in rows": each_line("{line},,\n").replace("acc,,", "acc"),
    "index": ",step,loss,acc\n0,100,0.5,0.25\n1,200,1234.5,0.75\n2,300,-0.125,1\n",
    "empty first column": each_line(",{line}\n"),
    "header before each row": each_line("step,loss,acc\n{line}\n"),
    "unquoted tensors": CLEAN.replace("0.5,", "tensor(0.5, device='cuda:0', grad_fn=<MeanBackward0>),"),
    "markdown": each_line("| {line} |\n").replace(",", " | ").replace("acc |\n", "acc |\n|:-:|--|--|\n"),
    "markdown without edges": CLEAN.replace(",", " | ").replace("acc\n", "acc\n--- | --- | ---\n"),
    "boxed": "+---+\n" + each_line("| {line} |\n+---+\n").replace(",", " | "),
    "table bars": each_line("| {line} | |\n"),
    "numbered table bars": each_line("| {n} | {line} |\n"),
    "bar-only lines": "4 lines\n1 KiB\n" + each_line("|\n{line}\n|\n||\n"),
    "fence": "Here is my log, with loss:\n```csv\n" + CLEAN + "```\nAny ideas, anyone?\n",
    "page": "Raw\nBlame\n" + CLEAN + "Footer\nTerms\n",
    "numbers and spaces": each_line("{n} {line}\n"),
    "numbers and tabs": each_line("     {n}\t{line}\n"),
    "numbers but the first": each_line("{n} {line}\n")[2:],
    "numbers touching": each_line("{n}{line}\n"),
    "numbers above": each_line("{n}\n{line}\n"),
    "numbers in a block": "1\n2\n3\n4\n" + CLEAN,
    "numbers glued": "owner/model\n" + each_line("{n}{line}") + "5",
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "mac line ends": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "crash padding": CLEAN + "\0" * 500,
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_saved_in_any_way_gives_the_same_numbers(read, way):
    log = read(SAVED[way])
    assert (values(log), log.entries, log.texts, log.file.rejects) == (VALUES, 3, {}, [])


@pytest.mark.parametrize("way", SAVED)
def test_a_cut_file_gives_no_number_that_the_whole_lacks_but_in_its_last_row(tmp_path, way):
    content = SAVED[way] if isinstance(SAVED[way], bytes) else SAVED[way].encode()
    longest = []
    for size in [*range(0, len(content), 1 if way in ("clean", "quoted", "decimal comma") else 5), len(content) - 1]:
        file = as_file(write(tmp_path / "a.csv", content[:size]))
        with contextlib.suppress(Unreadable, NotALog):
            for log in csv.read(file):
                sure = {column.key: column.values[column.rows < log.entries - 1].tolist() for column in log.numbers}
                assert sure == {key: VALUES.get(key, [])[: len(found)] for key, found in sure.items()}, content[:size]
                longest = max(longest, sure.get("loss", []), key=len)
    assert longest[:1] == [0.5]


@pytest.mark.parametrize("tail", ["3", "3,", "3,0.1", "3,0.1,1e-", '3,0.1,"0.', "3,0.1,tensor(0.", "step,lo"])
def test_a_cut_last_line_is_no_error(read, tail):
    log = read("step,loss,acc\n1,0.5,0.25\n" + tail)
    assert (values(log), log.file.rejects) == ({"step": [1], "loss": [0.5], "acc": [0.25]}, [])


def test_a_cut_phase_is_not_a_new_phase(read):
    assert read("step,loss,phase\n1,0.5,train\n2,0.4,tr").texts["phase"].to_pylist() == ["train"]


def test_the_example_loads_without_its_bars():
    (log,) = csv.read(file := as_file(EXAMPLES / "loss-csv.txt"))
    assert (log.entries, file.repairs, values(log)["time"][-1]) == (124, ["table bars"], 268.89747190475464)


def test_nan_is_a_value_and_a_blank_is_not(read):
    log = read("step,loss\n1,nan\n2,\n3,NA\n4,-inf\n")
    assert {line: value for (line, key), value in cells(log).items() if key == "loss"} == {2: "nan", 5: "-inf"}


def test_rows_that_do_not_fit_are_set_aside_with_their_line(read):
    log = read('step,loss\n1,3.0\n2,7.0,2.5\n3,"[b, a, r]"\n4\nEarly stopping, best loss\n5,0.5\n')
    assert (values(log)["loss"], rejected_lines(log)) == ([3.0, 0.5], [3, 4, 5, 6])


def test_rows_above_a_late_header_are_named(read):
    assert rejected_lines(read("1,0.5\n2,0.4\nstep,loss\n3,0.3\n")) == [1, 2]


def test_a_row_of_totals_is_not_a_point(read):
    log = read("time,loss\n10:00:00,0.5\n10:00:05,0.25\nTotal,0.75\n")
    assert (values(log), rejected_lines(log), log.file.rejected) == ({"loss": [0.5, 0.25]}, [4], 0)


def test_headers_that_alternate_keep_the_order_of_the_rows(read):
    log = read("epoch,loss\n0,3.0\nepoch,acc,loss\n1,0.9,2.0\nepoch,loss\n2,1.0\n")
    assert values(log) == {"epoch": [0, 1, 2], "loss": [3, 2, 1], "acc": [0.9]}
    assert (log.lines.tolist(), log.numbers[2].rows.tolist(), log.file.rejects) == ([2, 4, 6], [1], [])


def test_timm_leaves_out_validation_without_shifting_the_rate(read):
    log = read("epoch,train_loss,eval_loss,eval_top1,lr\n0,2.0,2.5,10.0,0.1\n1,1.0,0.01\n")
    assert (values(log)["lr"], values(log)["eval_loss"], log.file.rejects) == ([0.1, 0.01], [2.5], [])


def test_a_quoted_cell_may_span_lines_but_a_stray_quote_swallows_nothing(read):
    log = read('step,note,loss\n1,"a\nb, ""c""",0.5\n2,5" wide,0.4\n3,x,0.3\n4,6" wide,0.2\n')
    assert (values(log)["loss"], log.lines.tolist()) == ([0.5, 0.4, 0.3, 0.2], [2, 4, 5, 6])
    assert log.texts["note"][0].as_py() == 'a\nb, "c"'


def test_columns_with_one_name_both_survive(read):
    assert values(read("step,loss,loss\n1,0.5,0.25\n")) == {"step": [1], "loss": [0.5], "loss 2": [0.25]}
    assert list(values(read(",train,,val,\nstep,loss,acc,loss,acc\n1,2,3,4,5\n")))[3] == "val loss"


def test_a_column_without_a_name_is_kept(read):
    assert values(read("step,loss,\n1,0.5,7\n")) == {"step": [1], "loss": [0.5], "column 3": [7]}


def test_a_table_on_its_side_is_refused(read):
    with pytest.raises(Unreadable, match="Transpose"):
        read("epoch,1,2,3\nloss,0.5,0.4,0.3\n")


def test_unquoted_lists_are_flattened(read):
    assert values(read("step,lr,loss\n1,[0.1, 0.2],3\n")) == {"step": [1], "loss": [3], "lr.0": [0.1], "lr.1": [0.2]}


def test_a_lone_column_is_not_taken_for_numbered_lines(read):
    assert values(read("loss\n1.5\n2.25\n3.75\n")) == {"loss": [1.5, 2.25, 3.75]}


def test_a_model_card_gives_its_training_results_alone(read):
    log = read(
        "---\nlicense: mit\n---\n# Model\n- Loss: 0.7\n\n| Model | Accuracy |\n|--|--|\n| a | 0.9 |\n\n### Results\n\n"
        "| Training Loss | Step | Validation Loss |\n|:--:|:--:|:--:|\n| No log | 50 | 0.9 |\n| 1.2 | 100 | **0.7** |\n"
        "\n### Versions\n- Pytorch 2.1, CUDA 12\n\n| A | B | C |\n|--|--|--|\n| 1 | 2 | 3 |\n",
        "README.md",
    )
    assert values(log) == {"Training Loss": [1.2], "Step": [50, 100], "Validation Loss": [0.9, 0.7]}
    assert log.file.rejected == 0


def test_a_comma_that_could_be_either_mark_is_settled_by_other_cells_or_the_setting(read):
    assert values(read('step,loss\n"1,000",0.5\n'))["step"] == [1000]
    assert values(read("step;loss;acc\n1.000;1,234;0,5\n")) == {"step": [1000], "loss": [1.234], "acc": [0.5]}
    assert values(read("step;loss\n1;1,234\n", decimal=","))["loss"] == [1.234]
    assert values(read("step;loss\n1;1,234\n", decimal="."))["loss"] == [1234]
    with pytest.raises(Unreadable, match=r"line 2 has 1,234 under loss.*`decimal`"):
        read("step;loss\n1;1,234\n")


def test_settings_name_the_columns_and_the_step(read):
    assert values(read("1,0.5\n2,0.4\n", columns=("step", "loss"))) == {"step": [1, 2], "loss": [0.5, 0.4]}
    assert values(read("round,score\n1,0.5\n", step="round")) == {"round": [1], "score": [0.5]}
    assert values(read("a,b\n1,0.5\n", columns=("step", "loss"))) == {"step": [1], "loss": [0.5]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("progress.csv", "1,0.5\n2,0.4\n"),
        ("a.csv", "10,0.5\n20,0.4\n30,0.3\n"),
        ("metrics.txt", "0.5\n0.4\n"),
        ("a.csv", "step~loss\n1~0.5\n2~0.4\n3~0.3\n"),
        ("losses.csv", "small,large\n0.5,0.6\n0.4,0.5\n0.3,0.2\n"),
        ("train_log.csv", "2024-01-01T10:00,1,0.5\n2024-01-01T10:05,2,0.4\n"),
        ("a.csv", "step,loss\n1,0.5,0.3\n2,0.4,0.2\n"),
    ],
)
def test_numbers_without_their_names_ask_for_the_setting(read, name, content):
    with pytest.raises(Unreadable, match="`columns`"):
        read(content, name)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("id,label\n1,0\n2,1\n", "no table"),
        ("text,label\nthe loss was great,1\nloss,0\nstep,1\n", "no table"),
        ("We saw the loss fall\nin 2 of 3 runs\n", "no table"),
        ("4711\nstarting\nloading data\n", "no table"),
        ("id,cat,cont,loss\n1,A,0.5,2213.1\n2,B,0.3,1283.6\n", "few of its numbers"),
        ("step,type,amount,isFraud\n1,PAY,9.5,0\n1,PAY,3.5,0\n", "each example"),
        ("day,steps\n1,900\n2,400\n3,700\n4,300\n5,800\n6,100\n", "no step that counts up"),
        ("image,label,pred,loss\na.png,1,1,0.1\nb.png,0,1,2.0\n", "each example"),
        ("model,accuracy\nresnet,0.9\nvit,0.8\n", "each run"),
        ("Name,State,epoch,loss\nfast-1,finished,9,0.5\nslow-2,finished,9,0.4\n", "each run"),
        ("lr,batch_size,val_acc\n0.1,32,0.5\n0.1,64,0.6\n", "each run"),
        ("fold,accuracy\n0,0.5\n1,0.6\n", "each run"),
        ("0 0.5 0.5 0.25 0.25\n1 0.1 0.2 0.1 0.1\n", "an image's labels"),
        ("5.1,3.5,1.4\n4.9,3.0,1.4\n", "no header"),
        (",precision,recall,f1-score,support\n0,0.9,0.8,0.85,100\n1,0.7,0.8,0.75,50\n", "few of its numbers"),
        ("# Use\n\n| Step | Do | Time |\n|-|-|-|\n| 1 | Install | 5 |\n| 2 | Run | 9 |\n", "document"),
        ("# Scores\n\n| Data | Epoch | Acc |\n|-|-|-|\n| a | 10 | 99 |\n| b | 90 | 93 |\n", "document"),
        ("epochs,lr,batch_size\n10,0.001,32\n", "no step"),
        ("date,epochs,lr,test_loss\n2024-01-01,10,0.1,0.9\n2024-01-02,10,0.01,0.8\n", "final scores"),
        ("fold,epoch,val_loss\n1,5,0.3\n2,17,0.4\n3,19,0.2\n", "each run"),
        ("the\nof\napple\nloss\n2010\n15\npear\n", "no table"),
        ("t h\ni n\ne r\nstep s\n1 0\n2 0\n", "no table"),
        ("threshold,f1\n0.1,0.5\n0.2,0.6\n", "each threshold"),
        ("case,dice,iou\n7,0.9,0.8\n3,0.7,0.6\n", "each case"),
        ("accuracy,precision,f1\n0.9,0.8,0.7\n", "final scores"),
        ("batch_size,epochs,val_acc\n32,10,0.8\n32,20,0.85\n64,10,0.7\n", "each run"),
        ("batch_size,epochs,val_acc\n32,10,0.8\n32,20,0.85\n64,10,0.7\n64,20,0.75\n", "each run"),
        ("batch_size,epoch,val_acc\n8,10,0.8\n8,20,0.85\n8,20,0.9\n16,10,0.75\n", "each run"),
        ("model,data,accuracy\nsvm,a,0.9\nsvm,b,0.8\nrf,a,0.7\nrf,b,0.6\n", "each run"),
        ("time,acc_x,acc_y\n0.1,9.8,0.2\n0.2,9.7,0.1\n", "no table"),
        ("year,FR,IT\n2001,5,4\n2002,6,5\n", "no table"),
        ("epoch,humidity\n1600000000,40\n1600000060,41\n", "no step"),
        ("episode,title,score\n1,Pilot,8.1\n2,Second,7.9\n", "measures nothing"),
        ("iter\tPassed\tRemaining\n0\t5\t50\n", "measures nothing"),
        ("Iteration,Progress\n1,5.0\n2,10.0\n", "measures nothing"),
        ("step,seen\n" + "".join(f"{n},{32 * n}\n" for n in range(9)), "measures nothing"),
        ("step,lr\n1,0.1\n2,0.05\n", "measures nothing"),
        ("|Step|Model|WER|\n|-|-|-|\n|Start|stock|41|\n|Try|tuned|22|\n|Last|tuned|12|\n", "each run"),
        ("a\tO\n\nLoss\tO\nof\tO\n2\tO\ngames\tO\n", "one row for each"),
    ],
)
def test_other_tables_are_skipped_with_the_reason(read, content, reason):
    with pytest.raises(NotALog, match=reason):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        "epoch,phase,loss\n1,train,2.0\n1,val,2.5\n",
        "step,model,loss\n1,small,6.0\n1,large,4.0\n",
        "timestamp,loss\n2024-01-01T10:00:00,2.0\n2024-01-01T10:00:05,1.0\n",
        "model,epoch,loss\nvit,1,2.0\nvit,2,1.0\n",
        "step,name,value\n1,loss,2.0\n1,acc,0.5\n",
        "epoch,loss,0,1\n1,2.0,0.1,0.2\n2,1.0,0.2,0.3\n",
        "episode,score,epsilon\n1,12,0.9\n2,9,0.8\n",
        "Generation,Top Fitness\n1,4\n2,8\n",
        "round,method,accuracy\n1,avg,0.5\n1,prox,0.6\n",
        "Epoch,Loss\n1/10,2.0\n2/10,1.0\n",
        "Time stamp            Train loss\n2024-01-01 10:00:00   2.0\n2024-01-01 10:00:05   1.0\n",
    ],
)
def test_logs_that_resemble_other_tables_load(read, content):
    assert read(content).entries == 2


def test_a_dataset_costs_one_look_at_its_head(read, monkeypatch):
    monkeypatch.delattr(text, "_chunks")
    with pytest.raises(NotALog):
        read("id,x,loss,y\n" + "1,2,3,4\n" * HEAD_BYTES)


def test_a_header_wider_than_the_head_is_read(read):
    names = ["step", *(f"layer_{index}/{'gradient_' * 8}" for index in range(1000))]
    log = read(",".join(names) + "\n" + ",".join(["1"] * len(names)) + "\n")
    assert list(values(log)) == names


def test_too_many_columns_are_refused(read):
    with pytest.raises(Unreadable, match="50,000 metrics"):
        read("step," + ",".join(f"m{index}" for index in range(60_000)) + "\n" + "1," * 60_000 + "1\n")


def test_a_monitor_counts_steps_by_episode_length(read):
    log = read('#{"t_start": 1000.0, "env_id": "Pong"}\nr,l,t\n1.0,10,0.5\n2.0,20,1.5\n3.0,5,0.25\n')
    assert (log.step.tolist(), log.params, log.numbers[0].name) == ([10, 30, 35], {"env_id": "Pong"}, "episode_reward")
    assert log.wall_time[:2].tolist() == [1000.5, 1001.5] and math.isnan(log.wall_time[2])


def test_catboost_files_share_their_folder(read, tmp_path):
    log = read("iter\tLogloss\n0\t0.6\n", "info/test_error.tsv")
    assert (log.log_dir, [column.split for column in log.numbers]) == (str(tmp_path / "info"), [None, "eval"])


def test_tabs_that_are_doubled_for_alignment_shift_no_column(read):
    assert values(read("Epoch\t\tLoss\tAcc\n1\t2.5\t\t0.5\n")) == {"Epoch": [1], "Loss": [2.5], "Acc": [0.5]}
    assert values(read("step\t\tloss\n1\t7\t0.5\n")) == {"step": [1], "column 2": [7], "loss": [0.5]}


@pytest.mark.parametrize(
    "content", ["Epoch Train Loss Val Acc\n1 2.5 0.5\n", "Epoch Train_Loss Val_Acc\n1, 2.5, 0.5\n"]
)
def test_a_header_typed_with_single_spaces(read, content):
    assert list(values(read(content)).values()) == [[1], [2.5], [0.5]]


def test_a_table_of_settings_does_not_hide_the_results_below_it(read):
    log = read("# M\n\n| epochs | lr |\n|-|-|\n| 3 | 0.1 |\n\n| Epoch | Loss |\n|-|-|\n| 1 | 0.5 |\n", "README.md")
    assert values(log) == {"Epoch": [1], "Loss": [0.5]}


def test_yolo_results_need_no_header_unless_their_columns_are_in_doubt(read):
    row = "   0/299   2.5G   {}  0.02  0.01  0.1   8   640   0.6  0.5  0.4  0.3  0.07  0.06  0.05\n"
    log = read(row.format(0.08), "results.txt")
    assert (values(log)["metrics/mAP_0.5:0.95"], values(log)["val/cls_loss"]) == ([0.3], [0.05])
    assert log.params == {"max_epochs": 300}
    with pytest.raises(Unreadable, match="no header"):
        read(row.format(4.2) + row.format(3.9).replace("0/", "1/"), "results.txt")


def test_rays_lists_of_episodes_are_named_and_not_loaded(read):
    log = read('training_iteration,hist_stats/episode_reward\n1,"[1.0, 2.0]"\n')
    assert (values(log), log.file.rejected) == ({"training_iteration": [1]}, 0)
    assert [reject.key for reject in log.file.rejects] == ["hist_stats/episode_reward"]


def test_a_tensorboard_chart_is_named_by_its_file(read):
    log = read("Wall time,Step,Value\n1700000000.5,3,0.5\n", "run-fit_validation-tag-epoch_loss (1).csv")
    assert (log.numbers[2].key, log.numbers[2].split) == ("epoch_loss", "eval")


def test_a_wandb_chart_is_one_log_a_run_and_keeps_bounds_that_differ(read):
    header = ",".join(f'"{run} - loss{bound}"' for run in ("a - 1", "b") for bound in ("", "__MIN", "__MAX"))
    first, second = read(f'"Step",{header}\n"0","2","2","2","","",""\n"1","1","1","1","3","2","3"\n')
    assert (first.part, values(first)) == ("a - 1", {"Step": [0, 1], "loss": [2, 1]})
    assert (second.part, values(second)) == ("b", {"Step": [1], "loss": [3], "loss__MIN": [2]})


def test_many_bad_cells_keep_a_sample_a_count_and_the_good_cells(read):
    log = read("step,loss\n0,0.5\n" + "".join(f"{step},bad {step}\n" for step in range(1, 20_001)))
    assert (values(log)["loss"], log.file.rejected) == ([0.5], 20_000)
    assert len(log.file.rejects) < 200 and sum(reject.times for reject in log.file.rejects) == 20_000


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_rows_and_faults_reads_the_same_in_blocks_of_any_size(read, monkeypatch, seed):
    chance = random.Random(seed)
    names, expected, faulty = ["step", "loss", "note"], {}, []
    content = "step,loss,note\n0,0.5,ok\n"
    expected = {(2, "step"): "0.0", (2, "loss"): "0.5"}
    for step in range(1, 120):
        line, roll = content.count("\n") + 1, chance.random()
        if roll < 0.03:
            content += chance.choice(["\n", ",,\n", "# paused\n"])
        elif roll < 0.06:
            content += chance.choice(["1,2,3,4,5,6\n", "Killed\n"])
            faulty.append(line)
        else:
            if roll < 0.09:
                names = chance.sample(["step", "loss", "note", "acc"], 4)
                content, line = content + ",".join(names) + "\n", line + 1
            row = {"step": float(step), "loss": chance.choice([chance.random(), 1e-300, math.nan]), "acc": roll}
            note = chance.choice(["ok", '"a, b"', '"a\nb"'])
            content += ",".join(note if name == "note" else repr(row[name]) for name in names) + "\n"
            expected |= {(line, name): repr(row[name]) for name in names if name != "note"}
    monkeypatch.setattr(text, "BLOCK_BYTES", chance.choice([64, 300, 10_000]))
    log = read(content)
    assert (cells(log), rejected_lines(log)) == (expected, faulty)


@pytest.mark.parametrize(
    "cell", ["+1.5", "1.", ".5", "-0", "1E3", "1e999", "1e-999", "0.1e+2", "007", "-", "1e", "1-2"]
)
def test_a_short_table_gives_the_numbers_that_a_long_one_does(read, monkeypatch, cell):
    content = f"{CLEAN}400,{cell},0.30000000000000004\n"
    short = cells(read(content))
    monkeypatch.setattr(csv, "_SHORT_BYTES", 0)
    assert short == cells(read(content))
