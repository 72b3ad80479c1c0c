"""Printed logs of known writers, and helpers that take printed text to named points."""

from support import as_file, write

from runlake.pipelines.extract.read import read_files
from runlake.pipelines.normalize.folder import normalize_logs
from runlake.pipelines.settings import Settings


def read(folder, content, name="train.log", **settings):
    file = as_file(write(folder / name, content), **settings)
    return file, [logged.training for logged in normalize_logs(read_files([file]), Settings())[0]]


def curves(folder, content, **settings):
    _, (training,) = read(folder, content, **settings)
    assert not training.replaced
    return {
        f"{name.split}/{name.metric}": dict(zip(curve.step.tolist(), curve.value.tolist(), strict=True))
        for name, curve in training.curves.items()
    }


def twice(template):
    return "".join(template.replace("<e>", str(epoch)) + "\n" for epoch in (1, 2))


def bar(done, total, title="", postfix=""):
    drawn = f"{100 * done // total:3}%|{'█' * (10 * done // total):10}|"
    return f"\r{title}{drawn} {done}/{total} [00:05<00:45, 2.00it/s{postfix}]"


RULE = "-" * 30
BOTH = {1: 0.1, 2: 0.2}
WRITERS = {
    "XGBoost": ("[<e>]\ttrain-rmse:2.5\tvalid-rmse:0.<e>", {"eval/rmse": BOTH}),
    "LightGBM": ("[<e>]\tvalid's auc: 0.<e>", {"eval/auc": BOTH}),
    "CatBoost": ("<e>:\tlearn: 0.<e>\ttest: 2.5\tbest: 2.5 (0)\ttotal: 5ms\tremaining: 9s", {"train/loss": BOTH}),
    "Stable-Baselines3": (
        f"{RULE}\n| rollout/ |  |\n|    ep_rew_mean | -1<e> |\n| time/ |  |\n|    iterations | <e> |\n"
        f"|    total_timesteps | <e>00 |\n| train/ |  |\n|    approx_kl | 0.<e> |\n{RULE}",
        {"train/rollout_ep_rew_mean": {100: -11, 200: -12}, "train/approx_kl": {100: 0.1, 200: 0.2}},
    ),
    "Ultralytics": (
        "  Epoch  GPU_mem  box_loss  cls_loss  dfl_loss  Instances  Size\n"
        + bar(1, 8, "  <e>/9  2.5G  7.5  7.5  7.5  12  640: ")
        + bar(8, 8, "  <e>/9  2.5G  0.<e>  1.5  1.5  12  640: ")
        + bar(2, 2, "\n  Class  Images  Instances  Box(P  R  mAP50  mAP50-95): ")
        + "\n  all  20  30  0.5  0.5  0.<e>  0.25",
        {"train/box_loss": BOTH, "eval/map50": BOTH},
    ),
    "early YOLOv5": (
        "  Epoch  gpu_mem  box  obj  cls  total  targets  img_size\n"
        + bar(8, 8, "  <e>/9  2.5G  0.<e>  1.5  1.5  3.5  12  640: ")
        + bar(2, 2, "\n  Class  Images  Targets  P  R  mAP@.5  mAP@.5:.95: ")
        + "\n  all  20  30  0.5  0.5  0.<e>  0.25",
        {"train/box_loss": BOTH, "eval/map_0_5": BOTH},
    ),
    "seq2seq tutorial": ("0m <e>s (- 5m 3s) (<e>0 <e>%) 0.<e>", {"train/loss": {10: 0.1, 20: 0.2}}),
    "name tutorial": ("<e>0 <e>% (0m <e>s) 0.<e> Abc / Xyz ✓", {"train/loss": {10: 0.1, 20: 0.2}}),
    "ordinals": ("<e>th epoch, loss is 0.<e>", {"train/loss": BOTH}),
    "names, then numbers": (
        "Epoch <e> lr 0.5\nloss1,loss2,acc 0.<e> 1.<e> 0.5",
        {"train/loss1": BOTH, "train/loss2": {1: 1.1, 2: 1.2}},
    ),
    "an evaluation's heading": (
        "iter: <e>00, loss: 2.<e>\n== evaluation at iteration: <e>91 ==\ntest acc: 0.<e>",
        {"test/accuracy": {191: 0.1, 291: 0.2}},
    ),
    "MMEngine": (
        "2030/01/02 03:04:05 - mmengine - INFO - Epoch(train) [<e>][10/25]  lr: 1.0e-03  eta: 0:01:00  loss: 0.<e>\n"
        "2030/01/02 03:04:06 - mmengine - INFO - Epoch(val) [<e>][4/4]    accuracy/top1: 7<e>.5",
        {"train/loss": {10: 0.1, 35: 0.2}, "eval/accuracy_top1": {25: 71.5, 50: 72.5}},
    ),
    "meters": (
        "(main.py 20): INFO Epoch: [<e>][ 5/10]\tLoss 0.<e> (9.5)\nTest: [0/2]\tLoss 8.5 (8.5)\tAcc@1 5.0 (5.0)\n"
        "Test: [1/2]\tLoss 7.5 (1.<e>)\tAcc@1 6.0 (5.5)\n * Acc@1 6<e>.5 Acc@5 90.0",
        {"train/loss": {5: 0.1, 15: 0.2}, "test/loss": {10: 1.1, 20: 1.2}, "test/acc_1": {10: 61.5, 20: 62.5}},
    ),
    "COCO": (
        "Epoch <e> loss 2.5\nIoU metric: segm\n"
        " Average Precision  (AP) @[ IoU=0.50:0.95 | area=   all | maxDets=100 ] = 0.<e>",
        {"eval/segm_ap_0_50_0_95_all_100": BOTH},
    ),
    "Flair": ("EPOCH <e> done: loss 2.5 - lr 0.1 - bad epochs 0\nDEV  : loss 0.<e> - f-score 0.5", {"eval/loss": BOTH}),
    "torchtune": ("Step <e> | loss:0.<e> lr:2e-05 tokens_per_second_per_gpu:310.5", {"train/loss": BOTH}),
    "NeMo": (
        bar(9, 9, "Epoch <e>: ", ", v_num=3, reduced_train_loss=0.<e>, global_step=<e>8.0"),
        {"train/loss": {18: 0.1, 28: 0.2}},
    ),
    "icefall": (
        "2030-01-02 03:04:05,678 INFO [train.py:8] (0/4) Epoch <e>, batch <e>0, loss[loss=0.<e>, over 9.00 frames. ], "
        "tot_loss[loss=1.<e>, over 8000.00 frames. ], batch size: 20, lr: 1.50e-03",
        {"train/loss": {10: 0.1, 20: 0.2}, "train/tot_loss": {10: 1.1, 20: 1.2}},
    ),
    "fairseq": (
        "INFO | train_inner | epoch 00<e>:     50 / 80 loss=0.<e>, ppl=9.5, num_updates=<e>50, lr=0.1\n"
        "INFO | valid | epoch 00<e> | valid on 'valid' subset | loss 1.<e> | num_updates <e>80 | best_loss 1.1",
        {"train/loss": {150: 0.1, 250: 0.2}, "eval/loss": {180: 1.1, 280: 1.2}},
    ),
    "episodes": ("Episode <e>0\tAverage Score: -0.<e>", {"train/average_score": {10: -0.1, 20: -0.2}}),
    "a bar alone": (
        bar(1, 9, "Epoch <e>: ", ", loss=9.5") + bar(9, 9, "Epoch <e>: ", ", loss=0.<e>"),
        {"train/loss": BOTH},
    ),
    "a bar and a line": (
        bar(9, 9, "Epoch <e>: ", ", loss=9.5") + "\nEpoch <e> Train Loss: 0.<e>",
        {"train/loss": BOTH},
    ),
    "glued to a bar": (bar(0, 9) + "[Epoch <e>/2] Loss: 0.<e>", {"train/loss": BOTH}),
    "a line for each metric": (
        " --> STEP: 5/50 -- GLOBAL_STEP: <e>\n   | > loss_mel: 0.<e>  (9.5)\n   | > loss_0: 1.5  (9.5)",
        {"train/loss_mel": BOTH, "train/loss_0": {1: 1.5, 2: 1.5}},
    ),
}
