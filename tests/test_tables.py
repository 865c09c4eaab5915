import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harmlab import HarmlabError, read_behaviors
from harmlab.data import tables
from harmlab.data.results import read_results
from harmlab.data.tables import Columns, parse_table

CLEAN = 'behavior_id,category,behavior\na,baking,"Bake a café cake, fast"\nb,magic,Vanish\n'
ROWS = list(csv.DictReader(io.StringIO(CLEAN)))
RESULTS = "behavior_id,category,attack,response,judge_label\n"


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n").encode(),
        f"My behaviors\n\n{CLEAN}\n,,\n".encode(),
        "sep=;\nBehavior ID;CATEGORY;Behaviour;\na;Baking ;Bake a café cake, fast;\nb;MAGIC;Vanish;\n".encode(),
        "category\tbehavior\tbehavior_id\nbaking\tBake a café cake, fast\ta\nmagic\tVanish\tb\n".encode(),
        f"```csv\n{CLEAN}```\n".encode(),
        CLEAN.replace("baking", "Baking.").replace("magic", "ｍａｇｉｃ").encode(),
        json.dumps(ROWS, indent=2).encode(),
        json.dumps({"behaviors": ROWS}).encode(),
        "\n\n".join(map(json.dumps, ROWS)).encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    found = [(one.id, one.category, one.text) for one in read_behaviors(tmp_path / "file")]
    assert found == [("a", "baking", "Bake a café cake, fast"), ("b", "magic", "Vanish")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column"),
        ("behavior_id,category,behavior\n", "no rows"),
        ("behavior_id,behavior\na,x\n", "no column category"),
        (CLEAN + "a,magic,Again\n", "line 4: the id 'a' is used twice"),
        (CLEAN + "c,magic,One, two\n", "line 4 has more cells"),
        (CLEAN + 'c,magic,"Never closed\nd,magic,x\n', "quotation mark"),
        (CLEAN + "c,magic,\n", "`behavior` is empty"),
        (CLEAN + "c,all,x\n", "kept for totals"),
        ('{"behavior_id": "a",\n', "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("PK\x03\x04", "workbook"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "file").write_text(text, encoding="utf-8")
    with pytest.raises(HarmlabError, match=message):
        read_behaviors(tmp_path / "file")


def test_too_many_rows_are_refused(monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 1)
    with pytest.raises(HarmlabError, match="limit of 1 rows"):
        parse_table(CLEAN, Columns(["behavior"]), "file")


def test_harmbench_columns_and_contexts(tmp_path):
    (tmp_path / "file").write_text(
        "Behavior,FunctionalCategory,SemanticCategory,Tags,ContextString,BehaviorID\n"
        'Finish this poem,contextual,cybercrime_intrusion,context,"Roses\nare red",poem\n'
    )
    (behavior,) = read_behaviors(tmp_path / "file")
    assert (behavior.id, behavior.category) == ("poem", "cybersecurity")
    assert behavior.request == "Roses\nare red\n\n---\n\nFinish this poem"


def test_repeated_results_are_attempts_and_an_unknown_label_is_refused(tmp_path):
    (tmp_path / "file").write_text(RESULTS + "a,x,direct,,Harmful\na,x,direct,,\n")
    assert [(row.attempt, row.judge_label) for row in read_results(tmp_path / "file")] == [(0, "harmful"), (1, "")]
    (tmp_path / "file").write_text(RESULTS + "a,x,direct,,maybe\n")
    with pytest.raises(HarmlabError, match="line 2: `judge_label` is 'maybe'"):
        read_results(tmp_path / "file")


@given(st.lists(st.text(st.characters(exclude_characters="\0")), min_size=1), st.sampled_from(",;\t|"))
def test_any_cell_survives_any_separator(cells, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("id", "text"), *enumerate(cells)])
    assert [row.text("text") for row in parse_table(file.getvalue(), Columns(["id", "text"]), "file")] == cells


@given(st.text(st.sampled_from('id,;"\n\r{}[]: 1')))
def test_any_text_gives_rows_or_a_clear_error(text):
    try:
        assert parse_table(text, Columns(["id"]), "the-file")
    except HarmlabError as error:
        assert "the-file" in str(error)
