import json

import pytest
from support import load, query, write

import runlake
from runlake.pipelines.checks.hyperparameters import hyperparameters

TRAINER = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 2, "auto_find_batch_size": False}
ON_EIGHT = TRAINER | {"world_size": 8}
AUTOTP = "deepspeed.tensor_parallel.autotp_size"
LIGHTNING = {
    "data.batch_size": 2,
    "trainer.devices": 8,
    "trainer.accumulate_grad_batches": 4,
    "trainer.strategy.class_path": "lightning.pytorch.strategies.ModelParallelStrategy",
}
NOT_UNDERSTOOD = [
    "sequence_parallel_size",
    "pipeline_model_parallel_size",
    "parallelism.context_parallel_degree",
    "parallelism.pp",
    "tp_size",
    "actor.ulysses_sequence_parallel_size",
    "deepspeed.pipeline.stages",
    "expert_model_parallel_size",
    "tensor_parallel_dim",
]


@pytest.mark.parametrize(
    ("params", "batch", "devices"),
    [
        (TRAINER | {"world_size": 8, "n_gpu": 1}, 64, 8),
        (TRAINER | {"world_size": 1, "n_gpu": 2}, 16, 2),
        (TRAINER | {"world_size": 8, "accelerator_config.split_batches": True}, 8, 8),
        (TRAINER | {"world_size": 8, "parallelism_config.tp_size": 2, "parallelism_config.cp_size": 1}, 32, 8),
        (ON_EIGHT | {"parallelism_config.tp_size": 2, "parallelism_config.cp_size": 2}, 16, 8),
        (ON_EIGHT | {"parallelism_config.tp_size": 3}, None, 8),
        (ON_EIGHT | {AUTOTP: 4, f"hf_deepspeed_config.config.{AUTOTP.partition('.')[2]}": 4}, 16, 8),
        (ON_EIGHT | {AUTOTP: 4, "parallelism_config.tp_size": 2}, None, 8),
        (ON_EIGHT | {AUTOTP: 0, "deepspeed.tensor_parallel.tp_grain_size": 64, "tp_size": 0}, 64, 8),
        (ON_EIGHT | {"sequence_parallel_size": 1, "sequence_parallel": False, "pretraining_tp": 2}, 64, 8),
        (ON_EIGHT | {"vllm_tensor_parallel_size": 4, "data_parallel_size": 8, "num_parallel_calls": 4}, 64, 8),
        *((ON_EIGHT | {key: 4}, None, 8) for key in NOT_UNDERSTOOD),
        (ON_EIGHT | {"model_parallel": True}, None, 8),
        (LIGHTNING | {"trainer.strategy.init_args.tensor_parallel_size": 4}, 16, 8),
        (LIGHTNING | {"trainer.strategy.init_args.tensor_parallel_size": "auto"}, None, 8),
        (LIGHTNING, None, 8),
        ({"global_batch_size": 512, "tensor_model_parallel_size": 4}, 512, None),
        (TRAINER | {"world_size": 1, "auto_find_batch_size": True}, None, 1),
        (TRAINER | {"n_gpu": 1}, None, None),
        ({"train_batch_size": 8}, None, None),
        ({"batch_size": 8, "world_size": 4}, None, 4),
        ({"batch_size": 8, "device": "cpu", "grad_accum": 2}, 16, 1),
        ({"batch_size": 8, "device": "cpu", "batches_per_update": 2}, None, 1),
        ({"batch_size": 8, "trainer.devices": 2, "model.n_accum": 2}, None, 2),
        ({"batch_size": 8, "trainer.devices": 2, "trainer.strategy": "dp"}, 8, 2),
        ({"batch_size": 8, "device": "cuda:0"}, None, None),
        ({"data.batch_size": "8", "trainer.devices": "[0, 1]", "trainer.num_nodes": 2}, 32, 4),
        ({"data.batch_size": 8, "trainer.devices": "auto"}, None, None),
        ({"data.batch_size": 8, "trainer.devices": 1, "trainer.accumulate_grad_batches": "${n}"}, None, 1),
        ({"batch": 16, "nbs": 64, "device": "0,1"}, 64, 2),
        ({"batch": -1, "nbs": 64, "device": 0}, None, 1),
        ({"global_batch_size": 512, "micro_batch_size": 2}, 512, None),
    ],
)
def test_batch_and_devices(params, batch, devices):
    found = hyperparameters(params)
    assert (found["effective_batch_size"], found["devices"]) == (batch, devices)


@pytest.mark.parametrize(
    ("params", "column", "value"),
    [
        ({"model.optimizer.lr": "3e-4", "scheduler.max_lr": 1}, "learning_rate", 3e-4),
        ({"lr": 0.1, "optimizer.lr": 0.2}, "learning_rate", 0.1),
        ({"generator.lr": 0.1, "discriminator.lr": 0.2}, "learning_rate", None),
        ({"model.lr": 0.1, "optimizer.lr": 0.2}, "learning_rate", None),
        ({"lr0": 0.01, "optimizer": "auto"}, "learning_rate", None),
        ({"optimizer._target_": "torch.optim.AdamW"}, "optimizer", "adamw"),
        ({"optim": "paged_adamw_8bit"}, "optimizer", "paged_adamw_8bit"),
        ({"optimizer": "<class 'torch.optim.sgd.SGD'>"}, "optimizer", "sgd"),
        ({"seed": 2**59 + 1}, "seed", 2**59 + 1),
        ({"seed": "0.0"}, "seed", 0),
        ({"seed_everything": True}, "seed", None),
        ({"seed": 1, "output_dir": "a"}, "config_id", None),
    ],
)
def test_other_settings(params, column, value):
    assert hyperparameters(params)[column] == value


def test_what_a_configuration_is_made_of():
    base = {"lr": 0.001, "model_name_or_path": "acme/a", "optimizer.name": "sgd", "amp": True}
    same = {"lr": "1e-3", "amp": "true", "data.seed": 2, "run_name": "x", "logging_dir": "y", "wandb.id": "z"}
    same |= {"weights": "/scratch/a.pt", "stamp": "2024-03-01_10-00-00", "resume_from_checkpoint": "c", "local_rank": 3}
    different = [{"lr": 0.01}, {"model_name_or_path": "acme/b"}, {"optimizer.name": "adam"}, {"dataset_name": "d"}]
    ids = [hyperparameters(base | change)["config_id"] for change in ({}, same, *different)]
    assert ids[0] == ids[1] and len(set(ids)) == 5


def test_hydras_settings_reach_the_run_of_their_own_job_only(tmp_path):
    files = {"job/.hydra/config.yaml": "lr: 0.1", "job/.hydra/hydra.yaml": "a: 1", "reused/.hydra/config.yaml": "lr: 1"}
    for at, folder in enumerate(("job/csv/version_0", "reused/csv/version_0", "reused/csv/version_1")):
        files[f"{folder}/metrics.csv"] = f"step,loss\n1,{at}.5\n"
    assert query(load(tmp_path, files), "select run, key, number from params") == [("job/csv/version_0", "lr", 0.1)]


@pytest.mark.parametrize(
    "order", [("cluster/nlp", "cluster"), ("cluster", "cluster/nlp"), ("cluster/nlp/a/1", "cluster")]
)
def test_a_path_pattern_starts_at_the_outermost_folder_whichever_came_first(tmp_path, order):
    write(tmp_path / "lake/runlake.toml", 'path_pattern = "{team}/{project}/*"')
    for at, folder in enumerate([*order, "cluster/nlp"], 1):
        write(tmp_path / f"cluster/nlp/a/{at}/metrics.csv", f"step,loss\n1,{at}.5\n")
        runlake.ingest(tmp_path / folder, tmp_path / "lake")
    found = query(tmp_path / "lake", "select key, value, count(*) from params group by all order by key")
    assert found == [("project", "a", 3), ("team", "nlp", 3)]


def test_a_split_model_is_found_in_the_settings_beside_a_log(tmp_path):
    lightning = (
        "trainer:\n  devices: 8\n  accumulate_grad_batches: 4\n  strategy:\n"
        "    class_path: lightning.pytorch.strategies.ModelParallelStrategy\n"
        "    init_args: {data_parallel_size: 2, tensor_parallel_size: 4}\ndata:\n  batch_size: 2\n"
    )
    files = {
        "autotp/args.json": json.dumps(ON_EIGHT | {"deepspeed": {"tensor_parallel": {"autotp_size": 4}}}),
        "lightning/config.yaml": lightning,
        "swift/args.json": json.dumps(ON_EIGHT | {"sequence_parallel_size": 4}),
    }
    files |= {f"{name.partition('/')[0]}/metrics.csv": f"step,loss\n1,{at}.5\n" for at, name in enumerate(files)}
    found = query(load(tmp_path, files), "select run, effective_batch_size from hyperparameters order by run")
    assert found == [("autotp", 16), ("lightning", 16), ("swift", None)]
