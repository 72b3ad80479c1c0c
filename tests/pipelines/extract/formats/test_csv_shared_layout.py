import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runlake.pipelines.extract.formats.csv.layout import find_layout
from runlake.pipelines.extract.formats.csv.shared_layout import layout_of_numbers
from runlake.pipelines.settings import NO_FILE_SETTINGS

NAMES = ["step", "loss", "val acc", '"epoch"', "", "# step", "7", "x", "lr (1e-3)", "a;b", "sep="]
CELLS = ["0", "12", "-0.5", "3e-05", "1.250", "007", "1e999"]
ODD_LINES = ["", "# note", "step", "nan", "---"]


@st.composite
def heads(draw):
    separator = draw(st.sampled_from(",;\t|"))
    names = draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=4))
    row = st.lists(st.sampled_from(CELLS), min_size=len(names), max_size=len(names)).map(separator.join)
    rows = draw(st.lists(row, min_size=1, max_size=3)) * draw(st.sampled_from([1, 16]))
    rest = draw(st.lists(st.sampled_from(ODD_LINES), max_size=1))
    return "\n".join([separator.join(names), *rows, *rest, ""])


@given(heads())
@settings(max_examples=200)
def test_a_shared_layout_is_the_one_that_the_file_alone_gives(head):
    assert layout_of_numbers(head, NO_FILE_SETTINGS) in (None, find_layout(head.split("\n"), NO_FILE_SETTINGS))


@pytest.mark.parametrize("separator", ",;\t|")
def test_like_files_keep_their_own_rows(separator):
    for loss in "0.5", "2e-3":
        layout = layout_of_numbers(f"step{separator}loss\n1{separator}{loss}\n", NO_FILE_SETTINGS)
        assert (layout.names, layout.rows) == (["step", "loss"], [["1", loss]])
