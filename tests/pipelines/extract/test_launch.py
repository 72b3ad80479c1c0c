import pytest
from msgspec import to_builtins
from support import as_file, write
from tracker_logs import field, framed, read_file, scalars, wandb_file, wandb_stats

from runlake.pipelines.checks.provenance import provenance_of
from runlake.pipelines.extract.jobs.launch import command_line, of_hydra, of_job_output, of_wandb_metadata
from runlake.pipelines.model.rows import RunRow

COMMIT = "3f9a1c07be14c5582d6e90ab47c1d2e3f4a5b6c7"
SMI = "| NVIDIA-SMI 550.54 |\n|   0  NVIDIA A100-SXM4-80GB          On  |   00000000:07:00.0 Off |   0 |"


@pytest.mark.parametrize(
    ("printed", "facts"),
    [
        ("SLURM_JOB_ID=123\nHostname: gpu-07.example.org", {"job_id": "123", "host": "gpu-07.example.org"}),
        ("== Job ID: 9_2\nRunning on node n12", {"job_id": "9_2", "host": "n12"}),
        (f"git:\n  sha: {COMMIT}, status: clean, branch: main", {"git_commit": COMMIT}),
        (
            "2026-01-02 10:00:00 INFO: Command: python a.py --api_key abc123",
            {"command": "python a.py --api_key [redacted]"},
        ),
        (SMI, {"gpu": "NVIDIA A100-SXM4-80GB"}),
        ("Running on node rank 0 of 2\nlog_on_each_node=True\ncommand: train\nwaiting for job id: 5", {}),
    ],
)
def test_a_jobs_output_states_its_launch(tmp_path, printed, facts):
    assert to_builtins(of_job_output(as_file(write(tmp_path / "train.log", f"{printed}\n")))) == facts


@pytest.mark.parametrize(
    "arguments", [["--password", "two words"], ["--password=two words"], ["+db.password=two words"]]
)
def test_a_secret_with_a_space_leaves_the_command_whole(arguments):
    command = command_line("a.py", [*arguments, "--note", "it's on"])
    assert "two" not in command and "words" not in command and command.endswith("""--note 'it'"'"'s on'""")


@pytest.mark.parametrize("junk", [None, 3, [], {"a": 1}, "\ud800\0"])
def test_any_value_may_stand_where_a_fact_is_expected(junk):
    facts = of_wandb_metadata(dict.fromkeys(("git", "slurm", "args", "program", "gpu"), junk) | {"host": "n1"})
    assert facts.host == "n1" and facts.gpu in (None, "\\ud800")
    assert to_builtins(of_hydra({"hydra": {"job": junk, "overrides": junk}})) == {}


@pytest.mark.parametrize(
    ("file", "params", "facts"),
    [
        ("events.out.tfevents.1700000000.n1.example.org.4711.0", {}, {"host": "n1.example.org"}),
        ("events.out.tfevents.1700000000.n1.4711.0.v2", {}, {"host": "n1"}),
        ("events.out.tfevents.1700000000.ip-10-0-0-5", {}, {"host": "ip-10-0-0-5"}),
        ("train.sh.o12345", {"git_hash": COMMIT, "env.SLURM_JOB_ID": 7}, {"git_commit": COMMIT, "job_id": "7"}),
        ("slurm-12_3.out", {"wandb_project": "demo"}, {"job_id": "12_3", "project": "demo"}),
        ("a.csv", {"_commit_hash": COMMIT, "db.username": "x", "host": "::", "project": "runs", "command": "fit"}, {}),
        ("a.csv", {"git_commit": "main", "username": "${oc.env:USER}", "hostname": "None"}, {}),
    ],
)
def test_names_of_files_and_params_fill_in(file, params, facts):
    assert to_builtins(provenance_of(RunRow(files=[f"/logs/{file}"]), params, None)) == facts


def test_wandbs_gpu_keys_get_their_names_and_a_bad_value_costs_only_itself(tmp_path):
    values = {"gpu.3.gpu": 80, "gpu.3.memory": 5, "gpu.3.memoryAllocated": 40, "gpu.3.memoryAllocatedBytes": 1e9}
    values |= {"gpu.3.powerWatts": 200, "gpu.process.3.gpu": 80, "gpu.0.gpu/l:n2": 70, "memory": 20, "cpu": "n/a"}
    file, (log,) = read_file("wandb", write(tmp_path / "run-a.wandb", wandb_file(wandb_stats(1.7e9, values))))
    assert {tuple(gauge): samples.value.tolist() for gauge, samples in log.system_metrics.items()} == {
        ("gpu_utilization_percent", "", 3): [80],
        ("gpu_memory_percent", "", 3): [40],
        ("gpu_memory_bytes", "", 3): [1e9],
        ("gpu_power_watts", "", 3): [200],
        ("gpu_in_use", "", 3): [1],
        ("gpu_utilization_percent", "n2", 0): [70],
        ("memory_percent", "", -1): [20],
    }
    assert [each.raw for each in file.rejects] == ["cpu", "memory"]


def test_a_graph_in_an_event_file_is_named(tmp_path):
    content = framed(field(1, 1000.0) + field(4, b"nodes")) + scalars(("loss", 1, 2.0))
    file, _ = read_file("tensorboard", write(tmp_path / "events.out.tfevents.1", content))
    assert [each.raw for each in file.rejects] == ["graph"]
