"""Sources go on across a curriculum's stages, and a state goes on over other stages."""

import pickle
from collections import Counter

import pytest
from runs import A, B, C, all_rows, going_on, rows_in, stage, started, versions_of
from support import pack, write_jsonl
from tokbale import ArgumentError, Curriculum, Stage, TokbaleWarning
from tokbale.torch import Loader

HALVES = [stage("one", 25, a=A.documents), stage("two", 25, a=A.documents)]


def test_carry_over_goes_on_across_stages_of_one_width():
    plan = Curriculum(HALVES, carry_over=True)
    rows = rows_in(Loader(plan, 4))
    assert sorted(rows) == all_rows(A)
    second = pickle.loads(pickle.dumps(plan.rows("two")))
    assert rows == all_rows(plan.rows("one")) + all_rows(second)
    assert rows_in(Loader(second, 4)) == rows[25:]
    assert rows[:25] == all_rows(Curriculum(HALVES, carry_over=False).rows("one"))


def test_stages_that_repeat_rows_and_leave_others_unseen_get_a_warning():
    with pytest.warns(TokbaleWarning, match="'two' starts 'a' again: about 50%.*carry_over=True"):
        unset = Curriculum(HALVES)
    assert rows_in(Loader(unset, 4)) == rows_in(Loader(Curriculum(HALVES, carry_over=False), 4))
    wider = [HALVES[0], stage("two", 12, seq_len=8, a=A.documents)]
    for carry_over in (None, True):
        with pytest.warns(TokbaleWarning, match=r"another seq_len.*docs\[:n\]"):
            Curriculum(wider, carry_over=carry_over)
    Curriculum([stage("whole", 50, a=A.documents), HALVES[1]])


def test_carry_over_warns_of_other_views_or_versions_of_the_same_documents():
    old, new = (bale["train"] for bale in versions_of("bale", [20, 9]))

    def plan(first, second):
        return Curriculum([stage("one", 99, a=first), stage("two", 60, a=second)], carry_over=True)

    for first, second in [(old, new), (old, old.shuffled()), (new.where("n>0"), old)]:
        with pytest.warns(TokbaleWarning, match="No order carries over to another view"):
            plan(first, second)
    plan(new[:15], new[15:])
    plan(old, new[len(old) :])


def test_stages_are_edited_and_added_from_the_current_one_on():
    a, b, c = A.documents, B.documents, C.documents
    first = stage("one", 10, a=a)
    loader, rows = started(
        Curriculum([first, stage("two", 20, a=a, b=b), stage("three", 9, c=c)], carry_over=True), 5
    )
    located = [loader.locate(step) for step in range(5)]
    stages = [first, stage("two", 30, b=b, c=c), stage("new", 99, a=a), stage("three", 99, b=b)]
    loader, said = going_on(loader, Curriculum(stages, carry_over=True))
    assert "in the stage 'two', 'a' is gone" in said
    assert "the stage 'new' is new\n  the stage 'three' has moved" in said
    rows += rows_in(loader)
    assert len(rows) == 238
    for rows_of_source in (all_rows(A), all_rows(B)):
        own = [row for row in rows if row in rows_of_source]
        assert sorted(own[: len(rows_of_source)]) == rows_of_source
    assert [loader.locate(step) for step in range(5)] == located
    assert {name: it.rows for name, it in loader.summary().items()} == Counter(
        "abc"[row[0] // 100 - 1] for row in rows
    )


def test_a_finished_curriculum_goes_on_into_a_stage_that_is_added():
    loader, rows = started(Curriculum(HALVES[:1], carry_over=True), None)
    loader, _ = going_on(loader, Curriculum(HALVES, carry_over=True))
    assert sorted(rows + rows_in(loader)) == all_rows(A)


def test_stages_that_have_begun_must_stay():
    one, two = stage("one", 8, a=A.documents), stage("two", 20, b=B.documents)
    loader, _ = started(Curriculum([one, two]), 3)
    for stages, why in [
        ([stage("one", 12, a=A.documents), two], "'one' is over, and has been edited"),
        ([two], "Keep the stages that have begun"),
        ([one, stage("new", 8, c=C.documents), two], "'new' is in the place of 'two'"),
        ([one, stage("two", 20, seq_len=8, b=B.documents)], "seq_len was 4"),
        ([one, stage("two", 3, b=B.documents)], "whole stage's budget"),
    ]:
        with pytest.raises(ArgumentError, match=why):
            going_on(loader, Curriculum(stages))


@pytest.mark.filterwarnings("ignore:.*are left out")
def test_a_curriculum_goes_on_after_an_append_to_the_bale_of_a_stage_that_is_over():
    old, new = versions_of("bale", [40, 20])
    held_out = [old["train"].text(3), new["train"].text(50)]
    other = pack(
        write_jsonl("b.jsonl", ["text " * 99]),
        holdout={"validation": write_jsonl("c.jsonl", held_out)},
    )

    def plan(bale):
        late = Stage("late", {"b": other}, tokens=256 * 200, seq_len=256, replay=0.5)
        stages = [stage("early", 8, seq_len=256, a=bale, b=other), late]
        return Curriculum(stages, layout="padded", carry_over=True)

    loader, _ = started(plan(old), 4)
    loader, said = going_on(loader, plan(new))
    assert "'a' has 19 more documents" in said
    places = [place for step in range(len(loader)) for place in loader.locate(step)]
    documents = [place.document for place in places if place.member == "a"]
    assert sorted(documents[:58]) == [number for number in range(60) if number not in (3, 50)]
