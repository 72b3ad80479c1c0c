import itertools
import shlex
import subprocess
import sys

import pytest
from support import FIXTURES, as_file, load, query, write

from runlake.pipelines.extract.jobs.job_output import ending, job_output

OOM = "torch.OutOfMemoryError: CUDA out of memory."
TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 9, in step\n    loss = 1\n{}\n'
CRASH = TRACEBACK.format(OOM)
CANCELLED = "slurmstepd: error: *** JOB 7 ON node1 CANCELLED AT 2024-03-01T10:00:00 DUE TO TIME LIMIT ***"
NCCL = "[E ProcessGroupNCCL.cpp:563] [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5)"
OOM_KILL = "slurmstepd: error: Detected 1 oom_kill event in StepId=7.batch."
BAD = "ValueError: bad batch"
UNCAUGHT = f'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n    main()\n{BAD}\n'
LAUNCHER = TRACEBACK.format("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ")
REQUEUE = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2025-01-01T10:00:00 DUE TO JOB REQUEUE ***\n"
SCANCEL = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2025-01-01T10:00:00 ***"
KILLED = "srun: error: n1: task 0: Killed"
SEGFAULT = "srun: error: n1: tasks 2-3: Segmentation fault (core dumped)"
EXITED = "srun: error: n1: task 0: Exited with exit code 1"
PEER = TRACEBACK.format("RuntimeError: [gloo/transport/tcp/pair.cc:553] Connection closed by peer")
NFS = (
    'Traceback (most recent call last):\n  File "/usr/lib/python3.11/multiprocessing/util.py", line 300, in '
    "_run_finalizers\n    finalizer()\nOSError: [Errno 16] Device or resource busy: '.nfs0001'\n"
)
CHAIN = "\nDuring handling of the above exception, another exception occurred:\n\n"
DEEPSPEED = "[2025-01-01 10:00:01,000] [ERROR] [launch.py:325:sigkill_handler] {} exits with return code = {}"


def behind(prefix, text):
    return "".join(prefix.format(at) + line for at, line in enumerate(text.splitlines(keepends=True), 8))


def trained(last, prefix=""):
    return behind(prefix, "".join(f"step {step}/100 | loss {1 / step:.4f}\n" for step in range(1, last + 1)))


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (" 80%|##| 24/30 [00:01, 17it/s]" + CRASH + " 80%|##| 24/30 [00:01, 9it/s, loss=0.5]\n", OOM),
        (CRASH + "wandb: Run summary:\nwandb: loss 0.5\nSaving checkpoint at step 20\n", OOM),
        ("".join(f"[rank1]: {line}\n" for line in CRASH.splitlines()) + TRACEBACK.format("a.ChildFailedError:"), OOM),
        (TRACEBACK.format("KeyError: 1") + TRACEBACK.format("ValueError: loss 1e9"), "ValueError: loss 1e9"),
        (TRACEBACK.format("KeyboardInterrupt"), "KeyboardInterrupt"),
        (f"step 1 loss 2.0\n{CANCELLED}\n", CANCELLED),
        (f" 44%|##| 131/300 [00:13<00:18,  9.16it/s]{CANCELLED}\n", CANCELLED),
        (f"{NCCL}\nterminate called\n", NCCL),
        (f"job.sh: line 4:  812 Killed     python train.py\n{OOM_KILL}\n", OOM_KILL),
        ("step 1 loss 2.0\nKilled\n", "Killed"),
        (CRASH + "step 30 loss 1.5\n", None),
        (CRASH + "30 1.5 0.25\n", None),
        (CRASH + "".join(f"{n}%|#| {n}/100 [00:01, 9it/s]\r" for n in range(9)), None),
        ("Exception ignored in: <function close>\n" + TRACEBACK.format("OSError: closed"), None),
        ("WARNING: CUDA out of memory, skipping the batch\n", None),
        ("NCCL version 2.21\nNCCL_TIMEOUT=1800\nKilled 3 monsters\nmemory: 3 GB\n", None),
    ],
)
def test_the_closing_error(text, error):
    assert ending(text).error == error


@pytest.mark.parametrize(
    "prefix",
    [
        "0: [rank0]: ",
        "node1: [rank0]: ",
        "[default0]:[rank0]: ",
        "(Worker pid=71) ",
        "10:00:{} ERROR | ",
        "[1,0]<stderr>:",
    ],
)
def test_a_traceback_is_read_behind_any_prefix(prefix):
    assert ending(behind(prefix, UNCAUGHT) + LAUNCHER + EXITED).error == BAD
    assert ending(behind(prefix, NFS)).error is None
    assert ending(behind(prefix, "Exception ignored in: <a>\n" + CRASH + CHAIN + CRASH)).error is None


def test_the_tracebacks_of_two_processes_are_kept_apart():
    ranks = behind("n1: ", NFS).splitlines(), behind("n2: ", UNCAUGHT).splitlines()
    for order in ranks, ranks[::-1]:
        assert ending("\n".join(itertools.chain(*zip(*order, strict=True)))).error == BAD


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (f"{KILLED}\nsrun: Terminating StepId=7.0\n", KILLED),
        (f"{PEER}{EXITED}\n{SEGFAULT}\n{KILLED}\n", SEGFAULT),
        (f"{NCCL}\n{EXITED}\n{KILLED}\n", NCCL),
        (f"{UNCAUGHT}{PEER}{SCANCEL}\n", BAD),
        (f"{SCANCEL}\n{PEER}{KILLED}\n", SCANCEL),
        (f"{CANCELLED}\n{UNCAUGHT}{KILLED}\n", CANCELLED),
        (f"{UNCAUGHT}step 51 loss 0.2\n{PEER}{LAUNCHER}", BAD),
        (f"{UNCAUGHT}{EXITED}\nstep 51 loss 0.2\n{EXITED}\n", EXITED),
        (f"{UNCAUGHT}Training complete\n", BAD),
        (f"{CRASH}Training complete\n", None),
        (DEEPSPEED.format(["python", *["--retry"] * 999], -9), DEEPSPEED.format("[…]", "-9 (SIGKILL)")),
        (UNCAUGHT + DEEPSPEED.format(["python"], 1), BAD),
        (DEEPSPEED.format(["python"], 0), None),
        *(
            (line, line)
            for line in (
                "mpirun noticed that process rank 2 with PID 8 on node n1 exited on signal 11 (Segmentation fault).",
                "=>> PBS: job killed: walltime 77 exceeded limit 30",
                "TERM_RUNLIMIT: job killed after reaching LSF run time limit.",
                "Bus error (core dumped)",
            )
        ),
        ("terminate called\n  what():  CUDA error: bad\nAborted (core dumped)\n", "what():  CUDA error: bad"),
        ("  0%|  | 0/30 [00:00<?, ?batch/s]" + UNCAUGHT, BAD),
        (f"╭── Traceback (most recent call last) ──╮\n│ loss = 1 │\n╰──╯\n{BAD}\n", BAD),
        (TRACEBACK.format("INFO: waiting\nsocket.timeout: timed out"), "socket.timeout: timed out"),
        (TRACEBACK.format("OSError: busy") + CHAIN + NFS, None),
        (UNCAUGHT + NFS, BAD),
        ("job.sh: line 9:  81 Terminated  nvidia-smi\nsrun: error: Unable to allocate resources, retrying\n", None),
        (f"{UNCAUGHT}{REQUEUE}{PEER}{LAUNCHER}{KILLED}\n", None),
        (f"Requeued SLURM job: 7\n{EXITED}\n", None),
        (f"{REQUEUE}{UNCAUGHT}", BAD),
        (f"{REQUEUE}step 51 loss 0.2\n{KILLED}\n", KILLED),
    ],
)
def test_the_error_is_the_root_cause(tmp_path, text, error):
    assert job_output(as_file(write(tmp_path / "job.out", text))).error == error


@pytest.mark.parametrize(
    ("text", "is_finished"),
    [
        ("Epoch 7: early stopping\nRestoring model weights from the end of the best epoch: 4.\nTest loss: 0.3\n", True),
        ("Monitored metric val_loss did not improve. Best score: 0.300. Signaling Trainer to stop.\n", True),
        ("EarlyStopping: Training stopped early as no improvement observed in last 5 epochs.\n", True),
        ("Epoch 7: early stopping\nEpoch 1/50\n", False),
        ("Epoch 7: early stopping\nepoch 1 loss 2.0 val_loss 2.1\n", False),
        ("Epoch 7: early stopping counter is 2 of 5\n", False),
    ],
)
def test_early_stopping_finishes_a_run(tmp_path, text, is_finished):
    assert job_output(as_file(write(tmp_path / "job.out", text))).is_finished == is_finished


@pytest.mark.parametrize(
    ("name", "ends_with"),
    [
        ("torchrun_exception", BAD),
        ("torchrun_segfault", "(SIGSEGV)"),
        ("dataloader_worker", "KeyError: 'labels'"),
        ("spawned_process", "KeyError: 'labels'"),
    ],
)
def test_what_torch_really_printed(name, ends_with):
    assert job_output(as_file(FIXTURES / "job_output" / f"{name}.out")).error.endswith(ends_with)


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems' shells have other words.")
@pytest.mark.parametrize(
    ("program", "said"),
    [
        ("raise ValueError('bad batch')", BAD),
        ("import ctypes; ctypes.string_at(0)", "Segmentation fault"),
        ("import os; os.kill(os.getpid(), 9)", "Killed"),
        ("import multiprocessing.util as util; util.Finalize(None, lambda: 1 / 0, exitpriority=0)", None),
        ("import atexit; atexit.register(lambda: 1 / 0)", None),
    ],
)
def test_a_real_process_under_a_shell(program, said):
    script = f"ulimit -c 0; {shlex.join([sys.executable, '-S', '-c', program])}; true"
    printed = subprocess.run(["bash", "-c", script], capture_output=True, text=True, env={"LC_ALL": "C"}).stderr
    error = ending(printed).error
    assert said in error if said else error is None and "ZeroDivisionError" in printed


def test_states_follow_from_the_endings_in_both_streams(tmp_path):
    files = {
        "labelled/slurm-7.out": trained(50, "0: ") + behind("0: [rank0]: ", UNCAUGHT) + EXITED,
        "killed/slurm-7.out": trained(51) + KILLED,
        "done/slurm-7.out": trained(100) + NFS,
        "unsaved/slurm-7.out": trained(100).replace("0.", "1.") + UNCAUGHT,
        "requeued/slurm-7.out": trained(52) + DEEPSPEED.format(["python"], -15),
        "requeued/slurm-7.err": REQUEUE,
        "split/slurm-7.out": trained(53) + DEEPSPEED.format(["python"], 1),
        "split/slurm-7.err": UNCAUGHT,
    }
    for name, content in files.items():
        (tmp_path / "logs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "logs" / name).write_text(content + "\n")
    assert query(load(tmp_path, {}), "select split_part(run, '/', 1), state, error from runs order by run") == [
        ("done", "finished", None),
        ("killed", "failed", KILLED),
        ("labelled", "failed", BAD),
        ("requeued", "stopped", None),
        ("split", "failed", BAD),
        ("unsaved", "failed", BAD),
    ]
