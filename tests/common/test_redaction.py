import base64
import json
import random
import string
import time
import uuid
from functools import reduce

import pyarrow as pa
import pytest
from support import load, query

from runlake.common.redaction import REDACTED, has_alias, redact, redact_name, redact_raw, redact_text
from runlake.schemas.migrations import steps_from


@pytest.mark.parametrize(
    "key",
    [
        "hub_token",
        "token",
        "env.WANDB_API_KEY",
        "db.password",
        "apiKey",
        "AWS_SECRET_ACCESS_KEY",
        "hub.token",
        "secrets.vendor",
        "cloud.credentials.s3.id",
        "api_key.value",
        "hub_token.value",
        "api_keys.vendor",
        "hf_token_write",
        "comet_token",
        "db_pass",
        "SMTP_PASS",
        "openai_api_key_backup",
        "password_2",
        "env.PGPASSWORD",
        "dbpassword",
        "clientsecret",
        "encryption_key",
        "ssh_key",
        "password_for_the_prod_db",
    ],
)
def test_secret_keys_are_redacted(key):
    assert redact({key: "hunter2"}) == redact({key: 1234}) == {key: REDACTED}
    assert redact({key: True}) == {key: True}


def test_words_about_tokens_are_kept():
    params = {
        "pad_token": "<pad>",
        "max_tokens": 512,
        "eos_token_id": 2,
        "tokenizer": "acme/tiny",
        "cache_key": "v1",
        "sort_key": "length",
        "image_token": "<|image_pad|>",
        "initializer_token": "painting",
        "token.embedding_dim": 64,
        "token_pattern": "word_level",
        "token_mixer": "conv-3x3-dw",
        "first_pass_model": "acme/gpt2-small-v1",
        "monitor_key": "val/top5_accuracy_at_224x224",
        "user_token": "<|user|>",
        "bot_token": "Assistant:",
        "read_token": "[READ]",
        "password_length": 8,
        "hf_token_file": "/home/me/.token1",
        "per_token_loss": 0.12345678,
        "low_pass": 0.5,
        "forward_pass": "chunked",
        "pass_at_k": 10,
        "printed": "loss: 0.5 per token: none, max_tokens: 512",
        "url": "https://example.org:8080/a@b",
        "name": "task-classification-of-long-documents",
        "command": "train.py --pad_token x --max_tokens=5",
    }
    assert redact(params) == params


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("{}", "hf_" + "a1" * 17),
        ("key {} end", "sk-" + "A1" * 20),
        ("postgresql://me:{}@db/runs", "p@ss:word"),
        ("https://{}@example.org/repo.git", "a1" * 20),
        ("train.py --hub_token {} --lr 1", "hunter2"),
        ("https://example.org/?a=1&api_key={}&b=2", "hunter2"),
        ("{{'password': '{}', 'lr': 1}}", "two words"),
        ("header Bearer {}", "abcdefgh123"),
        ("Authorization: {}", "Basic abcdefgh123"),
        ('["train.py", "--hub_token", "{}", "--lr", "1"]', "hunter2"),
        ("best loss 0.5, api_key: {} lr: 1", "hunter2"),
        ("best loss 0.5, API key = {}", "hunter2"),
        ('{{"api_key": {{"value": "{}"}}}}', "hunter2"),
        ("export VENDOR_TOKEN={}", "a81x-77qp"),
        ("PGPASSWORD={} psql", "hunter2"),
        ("wandb.login(key='{}')", "a1" * 20),
        ("wandb login {}", "a1" * 20),
        ("a long note {}…", "hf_a1a1a1"),
        ("a long note {}… (#3fa9c2)", "hf_a1a1a1"),
        ("a long note postgresql://{}…", "me:hunt"),
    ],
)
def test_secrets_within_text_are_redacted(form, secret):
    once = redact({"note": form.format(secret)})
    assert once == redact(once) == {"note": form.format(REDACTED)}


def test_a_secret_in_a_listed_command_line_is_redacted():
    params = {"args.0": "--hub_token", "args.1": "hunter2", "args.2": "--lr", "args.3": "1"}
    assert redact(params) == params | {"args.1": REDACTED}


def test_under_a_doubtful_name_the_value_decides():
    assert redact({"vendor_token": "a81x-77qp", "class_token": "dog"}) == {
        "vendor_token": REDACTED,
        "class_token": "dog",
    }
    for name in ("vendor_key", "vendor_token_ci", "sentry_dsn"):
        for value in ("vk_9fQ2xLm40ZtR7bNc", "0f8fad5b-d9cb-469f-a165-70867728950e"):
            assert redact({name: value}) == {name: REDACTED}


def test_no_secret_reaches_a_table(tmp_path):
    token = "hf_" + "madeup" * 6
    printed = "".join(f"step {step} loss {3 / step:.3f}\n" for step in range(1, 9))
    lake = load(
        tmp_path,
        {
            "a/metrics.csv": "step,loss,api_key\n1,2.0,madeup\n2,1.5,madeup,7\n3,1.0,madeup\n",
            "a/config.json": json.dumps({"note": "x " * 490 + token, "argv": ["--hub_token", "madeup"]}),
            "b/train.log": printed + "Saving the best loss 0.375 with api_key: madeup\n",
            "c/log.jsonl": '{"step": 1, "loss": 2.0}\n' + "x " * 90 + token + '\n{"step": 2, "loss": 1.0}\n',
        },
    )
    texts = [text for (text,) in query(lake, "select value from params union all select raw from rejects")]
    assert len(texts) == 6 and all(REDACTED in text and "madeup" not in text for text in texts)
    assert f"2,1.5,{REDACTED},7" in texts


def test_the_upgrade_redacts_what_the_first_release_stored():
    def upgraded(table, **columns):
        return reduce(lambda rows, step: step(rows), steps_from(1, table), pa.table(columns)).to_pydict()

    params = upgraded(
        "params",
        revision=[1, 1, 2],
        key=["db_pass", "lr", "db_pass"],
        value=["1234", "1", "x"],
        number=[1234.0, 1.0, None],
    )
    assert (params["value"], params["number"]) == ([REDACTED, "1", REDACTED], [None, 1.0, None])
    reasons = ["the row does not have as many cells as the header", "the line is not valid JSON", "other reasons"]
    rejects = upgraded("rejects", key=[None] * 3, raw=["2,1.5,madeup,7", "db_pass: madeup", None], reason=reasons)
    assert rejects["raw"] == [f"2,1.5,{REDACTED},7", f"db_pass: {REDACTED}", None]
    known = {"number": [None] * 2, "superseded": [False] * 2, "duplicate_of": [None] * 2}
    runs = upgraded("runs", **known, facts=['{"earlier_params":{"db_pass":"madeup"}}', "{}"])
    assert list(map(json.loads, runs["metadata"])) == [{"earlier_params": {"db_pass": REDACTED}}, {}]


KEY = "5be1c07d93a4f6e28b0d71c9a3f45e6d2c8b7a10"
MIXED = "q7Zt2LmX9vKp4RwB8nYc3HdJ"


def invented_tokens(count):
    rng = random.Random(7)
    for _ in range(count):
        yield rng.randbytes(rng.choice([10, 16, 20, 32])).hex()
        yield str(uuid.UUID(bytes=rng.randbytes(16)))
        yield base64.b64encode(rng.randbytes(30)).decode()
        yield base64.urlsafe_b64encode(rng.randbytes(32)).decode()
        yield base64.b32encode(rng.randbytes(20)).decode()
        yield "".join(rng.choices(string.ascii_letters + string.digits, k=24))
        yield "".join(rng.choices(string.ascii_lowercase, k=40))


@pytest.mark.parametrize(
    "form",
    ["{}", "Invalid key {}.", "b'{}'", "/bot123:{}/send", "x%20{}%20y", "a\\n{}", "theKeyIs{}andItFailed", "é{}é"],
)
def test_free_text_loses_a_random_token_whatever_surrounds_it(form):
    for token in invented_tokens(20):
        once = redact_text(form.format(token))
        assert not any(token[at : at + 16] in once for at in range(len(token) - 15)), once
        assert redact_text(once) == once


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("cannot reach https://{}@example.org/x", "bob:p/ss@word"),
        ("cannot reach https:\\/\\/{}@example.org", "bob:hunter2"),
        ("404 for url: https://example.org/x?{} (retried)", "a=1&code=open-sesame"),
        ("Max retries exceeded with url: /v1/x?{} (Caused by", "X-Goog-Signature=abc"),
        ("https://example.org/#{}", "access_token=abc"),
        ("https://ntfy.example.org/{}/publish", "x7Kq2mZp"),
        ("Command 'curl -u bob:{} example.org' failed", "hunter2"),
        ("['docker', 'login', '-u', 'bob', '-p', '{}']", "hunter2"),
        ("token=b'{}'", "hunter2"),
        ("os.environ['HF_TOKEN'] = '{}'", "hunter2"),
        ("get(url, auth={})", "('bob', 'hunter2')"),
        ("[('password', '{}'), ('lr', '1')]", "hunter2"),
        ("{{'name': 'DB_PASS', 'value': '{}'}}", "hunter2"),
        ('{{"value": "{}", "name": "DB_PASS"}}', "hunter2"),
        ('{{\\"password\\": \\"{}\\"}}', "hunter2"),
        ("a line that was cut in {}…", KEY[:9]),
    ],
)
def test_free_text_loses_logins_queries_and_named_passwords(form, secret):
    once = redact_text(form.format(secret))
    assert once == redact_text(once) == form.format(REDACTED)


@pytest.mark.parametrize(
    "text",
    [
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0; 79.15 GiB total capacity)",
        "RuntimeError: CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`",
        "Qwen2VLForConditionalGeneration, Wav2Vec2CTCTokenizer and StableDiffusionXLImg2ImgPipeline",
        "OSError: https://huggingface.co/meta-llama/Llama-3.1-8B-Instruct/resolve/main/config.json is gated",
        "No such file: /scratch/lr1e-4_bs32_wd0.01_ep10/2024-01-01T12:00:00/checkpoint-500/model.safetensors",
        "12,1.2345678901234567e-05,1700000000123456789,<Model object at 0x00007f3a2c1d4e50>",
        "docker run -u 1000:1000 -p 8080:80 image",
    ],
)
def test_ordinary_errors_and_rows_stay_whole(text):
    assert redact_raw(None, text) == text


def test_hashes_ids_and_model_names_stay_in_params():
    params = {
        "git_commit": KEY,
        "code": KEY,
        "parents": json.dumps([KEY, KEY[::-1]]),
        "run_id": MIXED,
        "trial": "0f8fad5b-d9cb-469f-a165-70867728950e",
        "model": "TheBloke/CapybaraHermes-2.5-Mistral-7B-GPTQ",
        "teacher": f"/cache/models--acme--tiny/snapshots/{KEY}",
        "weights": f"https://huggingface.co/acme/tiny/resolve/{KEY}/model.bin?download=true",
        "artifacts": f"s3://bucket/1/{KEY[:32]}/model",
        "requirement": f"git+https://example.org/acme/tiny.git@{KEY}",
        "remote": "ssh://git@example.org/acme/tiny.git",
        "command": f"git checkout {KEY} && train.py --revision {KEY} --resume runs/{KEY[:32]}/last.pt",
        "columns": '["token", "label"]',
        "fields.0.name": "tokenizer",
        "fields.0.value": "sentencepiece",
    }
    assert redact(params) == params


@pytest.mark.parametrize(
    "params",
    [
        {"env.0.name": "WANDB_API_KEY", "env.0.value": KEY},
        {"Tags.3.Value": KEY, "Tags.3.Key": "db_password"},
        {"pairs": json.dumps([["lr", "1"], ["password", KEY]])},
        {"pairs.0.0": "password", "pairs.0.1": KEY},
        {"auth": json.dumps(["bob", KEY])},
        {"notify_url": f"https://discord.com/api/webhooks/123/{KEY}"},
        {"run_url": f"https://example.org/runs/hooks/{KEY}"},
        {"ping": f"https://example.org/{KEY}"},
        {"notify": f"tgram://123:{MIXED}/55"},
        {"data_path": f"https://example.org/d.tar?X-Goog-Signature={KEY}"},
        {"setup": f"vendor-cli configure {KEY}"},
        {"vendor": MIXED},
        {f"mixture.https://bob:{KEY}@example.org/data": 0.5},
    ],
)
def test_params_lose_secrets_that_their_key_does_not_name(params):
    once = redact(params)
    assert KEY not in str(once) and MIXED not in str(once)
    assert len(once) == len(params) and redact(once) == once


@pytest.mark.parametrize(
    "form",
    [
        "/logs/hub_token={}/metrics.csv",
        "/logs/lr=0.1,hub_token={},seed=1/checkpoint-5",
        "/logs/lr=0.1_hub_token={}_batch_size=8.csv.gz",
        "trial_0_api_key={}_2024-01-01_12-00-00",
        "s3://bucket/wandb_key_{}/log.txt",
        "db.password={}#2",
    ],
)
def test_a_secret_in_a_path_becomes_an_alias_of_its_own(form):
    aliases = [redact_name(f"password={secret}").removeprefix("password=") for secret in (KEY, MIXED)]
    assert all(map(has_alias, aliases)) and len(set(aliases)) == 2
    for secret, alias in zip((KEY, MIXED), aliases, strict=True):
        assert redact_name(form.format(secret)) == redact_name(form.format(alias)) == form.format(alias)


def test_aliases_never_change_since_stored_paths_have_them():
    assert redact_name(f"hub_token={KEY}/password=hunter2") == "hub_token=redacted~fqmwznbx/password=redacted~xjsgfbqz"


def test_ordinary_paths_stay():
    path = f"/hub_token={REDACTED}/token=cls/pass=2,use_auth_token=True/sort_key=length_desc"
    path += f"/max_tokens=131072/mlruns/1/{KEY[:32]}/{MIXED}"
    assert redact_name(path) == path


@pytest.mark.parametrize("unit", ["a1", "://a:", "token=", "login ", '["a",', "?a=", "Zq9x7Kp2_", " ", "name:"])
def test_long_text_takes_linear_time(unit):
    started = time.process_time()
    text = unit * (20_000 // len(unit))
    assert redact_text(text) and redact_name(text) and redact({"note": text})
    assert time.process_time() - started < 2
