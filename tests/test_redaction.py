import json

import pyarrow as pa
import pytest
from support import load, query

from runlake.redaction import REDACTED, redact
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
        (step,) = steps_from(1, table)
        return step(pa.table(columns)).to_pydict()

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
    runs = upgraded("runs", facts=['{"earlier_params":{"db_pass":"madeup"}}', "{}"])
    assert list(map(json.loads, runs["metadata"])) == [{"earlier_params": {"db_pass": REDACTED}}, {}]
