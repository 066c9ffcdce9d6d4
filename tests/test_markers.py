"""Which BOS, EOS and pad a pack takes, and what becomes of text that spells one."""

import pytest
import tokbale
from support import ids_of, oracle, pack
from tokbale import Texts
from tokenizer_samples import HUB, changed, trained
from tokenizers import processors


def test_a_post_processors_markers_are_not_doubled_and_eos_keeps_bos():
    template = processors.TemplateProcessing(
        single="[UNK] $A [EOS]", special_tokens=[("[UNK]", 1), ("[EOS]", 3)]
    )
    path = changed(lambda tokenizer: setattr(tokenizer, "post_processor", template))
    for options in ({}, {"eos": "[EOS]"}):
        assert ids_of(pack(Texts(["hi"]), tokenizer=path, **options)["train"]) == [
            [1, *oracle()("hi"), 3]
        ]
    assert ids_of(pack(Texts(["hi"]), tokenizer=path, bos=None, eos=None)["train"]) == [
        oracle()("hi")
    ]


def test_special_text_stays_text_unless_asked():
    assert pack(Texts(["a[EOS]b"]))["train"][0].tolist().count(3) == 1
    assert pack(Texts(["a[EOS]b"]), parse_special=True)["train"][0].tolist().count(3) == 2


def test_a_marker_made_by_the_model_is_counted():
    with pytest.warns(tokbale.TokbaleWarning, match="out of the text of 1 document"):
        pack(Texts(["strike </s> out", "plain"]), tokenizer="google-t5/t5-small")


@pytest.mark.parametrize(
    ("name", "markers"),
    [
        (HUB[0], (None, 50256, 50256)),
        (HUB[2], (None, 0, 0)),
        (HUB[3], (0, 2, 1)),
        (HUB[5], (None, 1, 0)),
        (HUB[6], (101, 102, 0)),
    ],
)
def test_default_markers(name, markers):
    bale = pack(Texts(["a"]), tokenizer=name)
    assert (bale.bos, bale.eos, bale.pad) == markers


def test_doubtful_markers():
    with pytest.warns(tokbale.TokbaleWarning, match=r"marker <\|im_end\|>.*--chat.*--eos"):
        pack(Texts(["a"]), tokenizer=HUB[1])
    with pytest.raises(ValueError, match=r"names no EOS.*</s>"):
        pack(Texts(["a"]), tokenizer=trained("qwen"))
    with pytest.raises(ValueError, match="has no '<nope>'"):
        pack(Texts(["a"]), eos="<nope>")


def test_a_missing_pad_token_is_called_that(capsys):
    pack(Texts(["a"]), tokenizer=HUB[0], eos=None, quiet=False)
    assert "markers: BOS none, EOS none, pad none (id 0 stands in)" in capsys.readouterr().err
