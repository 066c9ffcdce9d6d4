"""The real `AutoTokenizer` loads a saved tokenizer, and a bale's own, as the bale was packed."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tokbale
import transformers
from chats import CHATML, SMOL2, TWO_TURNS, folder_of, pack_chats, tool
from support import BOS, EOS, PAD, TOKENIZER, contents, ids_of, pack, write, write_jsonl
from tokbale import FolderError, Texts, TokbaleWarning
from tokenizers import Tokenizer
from transformers import AutoTokenizer, PreTrainedTokenizerFast

CONFIG = "tokenizer_config.json"
TEXT = "x =  1234, and so on"
MARKED = "{{ bos_token + '' }}" + CHATML.replace("<|im_end|>", "{{ eos_token }}")
auto = AutoTokenizer.from_pretrained
# Version 4 takes any class's pipeline from the file, and lets no model's type force a class.
REBUILDS = not transformers.__version__.startswith("4.")


def markers_of(tokenizer):
    return tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id


def folder_with(config, **others):
    write("tok/tokenizer.json", TOKENIZER.read_bytes())
    for name, content in {"tokenizer_config": config, **others}.items():
        write(f"tok/{name}.json", json.dumps(content))
    return "tok"


def assert_is_handed_on(bale, text=TEXT):
    """The bale's first document is `text`."""
    saved, ids = auto(bale.save_tokenizer("saved")), bale["train"][0].tolist()
    prompt = ids if bale.eos is None else ids[:-1]
    assert dict(saved(text)) == {"input_ids": prompt, "attention_mask": [1] * len(prompt)}
    assert len(saved) == bale.vocab_size
    assert markers_of(saved) == markers_of(auto(bale.path)) == (bale.bos, bale.eos, bale.pad)
    return saved


def rendered(folder, record=TWO_TURNS, **options):
    found = auto(folder).apply_chat_template(
        record["messages"], tools=record.get("tools"), return_dict=True, **options
    )
    return found["input_ids"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bos": None},
        {"eos": None},
        {"bos": "[EOS]", "eos": "[UNK]", "pad": "[BOS]"},
        {"train_tokenizer": 265},
    ],
    ids=str,
)
def test_a_prompt_gets_the_ids_that_were_trained_on(options):
    assert_is_handed_on(pack(Texts([TEXT] * 3), **options))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("openai-community/gpt2", {"bos": "<|endoftext|>"}),
        ("google-bert/bert-base-uncased", {}),
        ("google-t5/t5-small", {"eos": None}),
    ],
)
def test_so_it_does_with_a_published_tokenizer(name, options):
    assert_is_handed_on(pack(Texts([TEXT]), tokenizer=name, **options))


def test_the_pipeline_is_not_rebuilt():
    bale = pack(Texts([TEXT]), tokenizer=folder_of(SMOL2), eos="<|endoftext|>")
    saved = assert_is_handed_on(bale)
    rebuilt = auto(folder_of(SMOL2))
    assert (rebuilt.encode(TEXT) != saved.encode(TEXT)) == REBUILDS
    assert (saved.chat_template, saved.model_max_length) == (rebuilt.chat_template, 8192)


@pytest.mark.parametrize("model_type", ["llama", "gpt2", "qwen3", "mistral"])
def test_nor_is_it_beside_a_model(model_type):
    write("saved/config.json", json.dumps({"model_type": model_type}))
    assert_is_handed_on(pack(Texts([TEXT])))


def test_a_model_type_that_forces_its_class_is_a_warning():
    from transformers.models.auto import tokenization_auto as rules

    bale = pack(Texts([TEXT]))
    for model_type in rules.MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS if REBUILDS else ():
        write("saved/config.json", json.dumps({"model_type": model_type}))
        if rules.TOKENIZER_MAPPING_NAMES[model_type] == "TokenizersBackend":
            bale.save_tokenizer("saved")
            continue
        with pytest.warns(TokbaleWarning, match=rules.TOKENIZER_MAPPING_NAMES[model_type]):
            bale.save_tokenizer("saved")
    write("saved/config.json", '{"model_type": "qwen2"}')
    with pytest.warns(TokbaleWarning, match="Qwen2Tokenizer"):
        bale.save_tokenizer("saved")
    assert (type(auto("saved")).__name__ == "Qwen2Tokenizer") == REBUILDS
    generic = PreTrainedTokenizerFast.from_pretrained("saved")
    assert generic.encode(TEXT) == bale["train"][0][:-1].tolist()
    own = folder_with({"tokenizer_class": "Qwen2Tokenizer"})
    pack(Texts([TEXT]), tokenizer=own).save_tokenizer("saved")


def test_a_model_generates_from_a_prompt():
    from transformers import GPT2Config, GPT2LMHeadModel

    bale = pack(Texts([TEXT]))
    sizes = {"vocab_size": bale.vocab_size, "n_embd": 8, "n_layer": 1, "n_head": 1}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=bale.bos, eos_token_id=bale.eos))
    model.save_pretrained("model")
    before = contents("model")
    assert bale.save_tokenizer("model") == Path("model").absolute()
    assert before.items() < contents("model").items()
    prompt = auto("model")(TEXT, return_tensors="pt")
    assert model.generate(**prompt, max_new_tokens=1)[0, 0] == BOS


@pytest.mark.filterwarnings("ignore:.*dropout")
def test_what_packing_switches_off_stays_off():
    tokenizer = Tokenizer.from_file(str(TOKENIZER))
    tokenizer.enable_truncation(2)
    tokenizer.enable_padding(length=99)
    tokenizer.model.dropout = 0.9
    bale = pack(Texts([TEXT]), tokenizer=tokenizer)
    assert_is_handed_on(bale)
    ids = Tokenizer.from_file("saved/tokenizer.json").encode(TEXT).ids
    assert ids == bale["train"][0][:-1].tolist()


def test_nothing_in_the_config_changes_the_ids():
    config = {
        "tokenizer_class": "MyTokenizer",
        "auto_map": {"AutoTokenizer": ["mine.MyTokenizer", None]},
        "add_eos_token": True,
        "model_input_names": ["input_ids", "token_type_ids"],
        "mask_token": "x",
        "additional_special_tokens": ["<new>", "1"],
    }
    saved = assert_is_handed_on(pack(Texts([TEXT]), tokenizer=folder_with(config)))
    assert set(saved.all_special_tokens) == {"[BOS]", "[EOS]", "[PAD]", "<new>"}


def test_special_tokens_as_transformers_5_lists_them_are_saved_for_4_too():
    bale = pack(Texts([TEXT]), tokenizer=folder_with({"extra_special_tokens": ["<new>"]}))
    assert "<new>" in auto(bale.save_tokenizer("saved")).all_special_tokens


def test_format_1_and_what_is_made_of_other_bales():
    old = tokbale.open(TOKENIZER.parent)
    saved = auto(old.save_tokenizer("saved"))
    assert saved.encode(old["train"].text(0)) == old["train"][0][:-1].tolist()
    assert markers_of(saved) == (BOS, EOS, PAD)
    assert_is_handed_on(tokbale.merge([old], "upgraded", quiet=True), old["train"].text(0))

    bale = pack(write("a.txt", TEXT), "bale", bos=None, eos="[UNK]")
    assert_is_handed_on(tokbale.copy(bale, "copy", quiet=True))
    assert_is_handed_on(tokbale.import_tokens(bale["train"], "imported", quiet=True))
    assert_is_handed_on(pack(write("b.txt", "b"), "bale", append=True))


def test_completions_have_the_usual_markers():
    source = write_jsonl("a.jsonl", [{"prompt": TEXT, "completion": " b"}])
    assert_is_handed_on(pack(source, completion=True), TEXT + " b")


def test_an_ordinary_token_as_a_marker_is_a_warning():
    with pytest.warns(TokbaleWarning, match="'x' is an ordinary token"):
        pack(Texts(["a"]), eos="x").save_tokenizer("saved")


def test_id_0_is_no_pad_token_if_it_is_text():
    bale = pack(Texts(["a"]), tokenizer="openai-community/gpt2", eos=None)
    assert json.loads((bale.save_tokenizer("saved") / CONFIG).read_bytes())["pad_token"] is None


ROLES = {"bos_token": "[BOS]", "eos_token": "[EOS]"}


@pytest.mark.filterwarnings("ignore::tokbale.TokbaleWarning")
@pytest.mark.parametrize(
    "files",
    [
        {"config": {**ROLES, "chat_template": MARKED}},
        {"config": {"chat_template": MARKED}, "special_tokens_map": ROLES},
        {"config": ROLES, "chat_template": {"chat_template": MARKED}},
    ],
    ids=["config", "map", "processor"],
)
def test_a_conversation_gets_the_ids_that_were_packed(files):
    bale = pack_chats([TWO_TURNS], tokenizer=folder_with(**files))
    saved, ids = bale.save_tokenizer("saved"), bale["train"][0].tolist()
    assert rendered(saved) == rendered(bale.path) == ids
    assert ids.count(BOS) == 1
    assert BOS not in auto(saved).encode("a")
    assert markers_of(auto(saved)) == (BOS, EOS, bale.pad)


@pytest.mark.filterwarnings("ignore::tokbale.TokbaleWarning")
def test_so_it_does_with_a_given_template_its_variables_and_tools():
    template = "\n{{ mood }}{{ 'yes' if think else 'no' }}" + MARKED
    named = {"default": template, "tool_use": "{{ tools | tojson }}" + template}
    listed = [{"name": name, "template": text} for name, text in named.items()]
    records = [TWO_TURNS, {**TWO_TURNS, "tools": [tool("weather", "Tells it.")]}]
    options = {
        "chat_template": write("given.json", json.dumps({"chat_template": listed})),
        "template_var": {"mood": "it's é\n", "think": True, "eos_token": "[UNK]", "bos_token": ""},
    }
    own = folder_with({**ROLES, "chat_template": "own"})
    bale = pack_chats(records, tokenizer=own, **options)
    saved = bale.save_tokenizer("saved")
    assert [rendered(saved, record) for record in records] == ids_of(bale["train"])
    assert rendered(saved, think=False) != rendered(saved)
    assert ids_of(pack_chats(records, tokenizer=saved)["train"]) == ids_of(bale["train"])


@pytest.mark.filterwarnings("ignore::tokbale.TokbaleWarning")
def test_imported_conversations_keep_the_tokenizers_roles():
    bale = pack_chats([TWO_TURNS], tokenizer=folder_with({**ROLES, "chat_template": MARKED}))
    imported = tokbale.import_tokens(bale["train"], "imported", quiet=True)
    ids = bale["train"][0].tolist()
    assert rendered(imported.save_tokenizer("saved")) == rendered(imported.path) == ids


@pytest.mark.parametrize("template", [MARKED, {"default": MARKED, "rag": "other"}], ids=type)
def test_an_objects_template_is_kept(template):
    given = PreTrainedTokenizerFast(tokenizer_file=str(TOKENIZER), chat_template=template, **ROLES)
    bale = pack(Texts([TEXT]), tokenizer=given)
    assert assert_is_handed_on(bale).chat_template == auto(bale.path).chat_template == template
    without_bos = pack(Texts([TEXT]), tokenizer=given, bos=None).save_tokenizer("without")
    assert rendered(without_bos) == rendered("saved")[1:]


@pytest.mark.parametrize("config", [{}, {"eos_token": {"content": "[BOS]"}, "pad_token": "[UNK]"}])
def test_a_later_pack_does_not_see_the_markers_in_a_bales_config(config):
    source, own = write("a.txt", "a"), folder_with(config)
    chosen = pack(source, tokenizer=own, bos=None, eos="[UNK]", pad="[EOS]")
    assert contents(chosen.path)["tokenizer.json"] == contents(own)["tokenizer.json"]
    direct, later = pack(source, tokenizer=own), pack(source, tokenizer=chosen.path)
    assert (later.fingerprint, later.pad) == (direct.fingerprint, direct.pad)
    assert contents(later.path)[CONFIG] == contents(direct.path)[CONFIG]


def test_a_config_that_transformers_has_saved_again_means_what_it_says():
    loaded = auto(pack(Texts(["a"]), eos="[UNK]").path)
    loaded.eos_token = "[PAD]"
    loaded.save_pretrained("again")
    assert pack(Texts(["a"]), tokenizer="again").eos == PAD


def test_a_save_replaces_an_earlier_one():
    first = pack(Texts(["a"]), tokenizer=folder_with({"chat_template": "a"}), bos=None)
    before = contents(first.save_tokenizer("saved"))
    assert contents(first.save_tokenizer("saved")) == before
    assert assert_is_handed_on(pack(Texts([TEXT]))).chat_template is None


@pytest.mark.parametrize(
    "name",
    [
        "tokenizer.json",
        CONFIG,
        "chat_template.jinja",
        "special_tokens_map.json",
        "added_tokens.json",
        ".tokbale-saved",
    ],
)
def test_another_tokenizers_file_is_refused(bale, name):
    for folder in (Path("new"), bale.save_tokenizer("saved")):
        write(folder / name, "{}")
        before = contents(folder)
        with pytest.raises(FolderError, match=name):
            bale.save_tokenizer(folder)
        assert contents(folder) == before


def test_so_is_a_bale_a_file_and_a_link(bale):
    other = shutil.copytree(TOKENIZER.parent, "other")
    for folder in (bale.path, other, "other/inner"):
        with pytest.raises(FolderError, match="the bale"):
            bale.save_tokenizer(folder)
    assert contents(other) == contents(TOKENIZER.parent)
    with pytest.raises(FolderError, match="it is a file"):
        bale.save_tokenizer(write("file", ""))
    os.mkdir("linked")
    os.symlink("../nowhere", "linked/tokenizer.json")
    with pytest.raises(FolderError, match=r"tokenizer\.json"):
        bale.save_tokenizer("linked")


def test_several_ranks_save_at_once(bale):
    other = pack(Texts(["a"]), tokenizer=folder_with({"chat_template": "a"}), bos=None)
    with ThreadPoolExecutor(6) as ranks:
        for folder in map(str, range(5)):
            for each in (other, bale):
                list(ranks.map(each.save_tokenizer, [folder] * 6))
                each.save_tokenizer("alone")
            assert contents(folder) == contents("alone")
