import gzip
import subprocess
import sys

import pytest
from support import as_file, load, query, write

from runlake.pipelines.extract import text
from runlake.pipelines.extract.errors import Unreadable


@pytest.mark.parametrize(
    ("words", "encoding", "repairs"),
    [
        ("époque", "utf-8", []),
        ("époque", "utf-8-sig", []),
        ("损失 \U0001f600", "utf-16", ["utf-16"]),
        ("époque", "utf-16-le", ["utf-16"]),
        ("époque", "utf-16-be", ["utf-16"]),
        ("époque", "utf-32", ["utf-32"]),
        ("Größe é €", "cp1252", ["code page cp1252"]),
        ("Ошибка модели", "cp1251", ["code page cp1251"]),
        ("训练损失", "gbk", ["code page gb18030"]),
        ("エポック表", "cp932", ["code page cp932"]),
        ("학습 손실", "cp949", ["code page cp949"]),
        ("손실", "cp949", ["code page cp949"]),
        ("損失", "cp932", ["code page cp932"]),
        ("шаг", "cp1251", ["code page cp1251"]),
        ("coût", "cp1252", ["code page cp1252"]),
    ],
)
@pytest.mark.parametrize("block_bytes", [3, 1000])
def test_any_encoding_gives_the_same_text(tmp_path, monkeypatch, words, encoding, repairs, block_bytes):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    content = f"step,{words}\n1,0.5\n"
    file = as_file(write(tmp_path / "a.csv", content.encode(encoding)))
    assert text.head(file) == text.document(file).decode() == b"".join(text.blocks(file)).decode() == content
    assert file.repairs == repairs


def test_a_code_page_that_first_shows_past_the_head_is_found(tmp_path):
    content = "step,note\n" + "1,ok\n" * 20_000 + "2,Ошибка модели\n"
    assert b"".join(text.blocks(as_file(write(tmp_path / "a.csv", content.encode("cp1251"))))).decode() == content


def test_one_bad_byte_does_not_turn_utf8_into_a_code_page(tmp_path):
    file = as_file(write(tmp_path / "a.csv", "step,训练损失\n1,".encode() + b"\xff\n"))
    assert (text.document(file).decode(), file.repairs) == ("step,训练损失\n1,\ufffd\n", ["invalid UTF-8"])


@pytest.mark.parametrize(
    ("words", "encoding", "setting"),
    [
        ("błąd", "cp1250", "Windows-1250"),
        ("準確率", "cp950", "big5"),
        ("模型", "gbk", "gbk"),
        ("błąd", "utf-8", "UTF8"),
        ("błąd", "utf-8-sig", "cp1250"),
        ("błąd", "utf-16", "cp1250"),
    ],
)
def test_the_setting_replaces_the_guess_but_not_a_byte_order_mark(tmp_path, words, encoding, setting):
    content = f"step,{words}\n1,0.5\n"
    file = as_file(write(tmp_path / "a.csv", content.encode(encoding)), encoding=setting)
    assert text.head(file) == text.document(file).decode() == b"".join(text.blocks(file)).decode() == content


def test_setting_the_encoding_reads_a_loaded_file_again(tmp_path):
    lake = load(tmp_path, {"a.csv": "step,loss,błąd\n1,2,3\n".encode("cp1250")})
    write(lake / "runlake.toml", '[[files]]\nglob = "*.csv"\nencoding = "cp1250"')
    assert query(load(tmp_path, {}), "select metric, value from metrics order by value") == [("loss", 2), ("błąd", 3)]


@pytest.mark.slow
def test_a_utf8_table_imports_neither_chardet_nor_the_reader_of_printed_lines(tmp_path):
    write(tmp_path / "a.csv", "step,loss,précision\n1,2,3\n".encode())
    costly = "any(name.endswith(('chardet', 'console.shapes')) for name in sys.modules)"
    script = f"import sys, runlake; print(runlake.ingest('a.csv', 'lake').total_points, {costly})"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "2 False\n"


@pytest.mark.parametrize("block_bytes", range(1, 12))
def test_blocks_end_at_line_ends_of_any_kind(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    blocks = list(text.blocks(as_file(write(tmp_path / "a.csv", "a\r\nbb\r\r\nc\rd\n\r\ne"))))
    assert b"".join(blocks) == b"a\nbb\nc\nd\n\ne"
    assert all(block.endswith(b"\n") for block in blocks[:-1])


def test_a_line_that_breaks_off_in_nuls_is_marked_and_not_joined_to_the_next(tmp_path):
    file = as_file(write(tmp_path / "a.csv", b"1,0.5\n\0\0\x002,0.\0\0\0\x003,0.3\n\0\0"))
    assert (b"".join(text.blocks(file)), file.repairs) == (b"1,0.5\n2,0.?\n3,0.3\n", ["NUL padding"])


def test_a_cut_character_does_not_change_the_encoding(tmp_path):
    file = as_file(write(tmp_path / "a.csv", "step,损失".encode()[:-1]))
    assert (text.head(file), b"".join(text.blocks(file)).decode(), file.repairs) == ("step,损", "step,损", [])


def test_binary_content_has_no_head(tmp_path):
    assert text.head(as_file(write(tmp_path / "a.dat", bytes(range(256)) * 8))) == ""


def test_an_endless_line_is_refused_at_the_limit(tmp_path):
    file = as_file(write(tmp_path / "a.csv", b"1" * (68 << 20)))
    with pytest.raises(Unreadable, match="64 MiB"):
        list(text.blocks(file))


def test_a_small_archive_of_gigabytes_is_refused_near_its_start(tmp_path):
    file, read = as_file(write(tmp_path / "a.csv.gz", gzip.compress(b"1,2\n" * (1 << 18)) * 2000)), []
    with pytest.raises(Unreadable, match="limit of 200 times its size"):
        read.extend(map(len, text.blocks(file)))
    assert sum(read) < 64 << 20
