"""An append needs only the bale, wherever its tokenizer named the tokens that a template gets."""

import json

import pytest
import tokbale
from masked_bales import sum_chat
from support import TOKENIZER, pack, write, write_jsonl

TEMPLATE = (
    "{% for message in messages %}{{ bos_token }}{{ pad_token }}{{ sep_token }}{{ message.role }}"
    "[UNK]{{ message.content }}{{ eos_token or '[EOS]' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ bos_token }}{{ pad_token }}{{ sep_token }}assistant[UNK]"
    "{% endif %}"
)
MODEL_CONFIG = {"config.json": {"bos_token_id": 2, "eos_token_id": 3}}
MAP = {
    "special_tokens_map.json": {"eos_token": "[EOS]", "pad_token": "[PAD]", "sep_token": "[BOS]"}
}
CONFIG = {"tokenizer_config.json": {"bos_token": "[BOS]"}}


@pytest.mark.parametrize(
    ("configs", "options"),
    [
        ({}, {}),
        (MODEL_CONFIG, {}),
        (MODEL_CONFIG | CONFIG, {"pad": "[UNK]"}),
        (MODEL_CONFIG | CONFIG, {"template_var": {"bos_token": "", "flag": False}}),
        (MAP, {}),
        (MAP | CONFIG, {}),
    ],
)
def test_the_template_has_the_variables_that_it_had(configs, options):
    write("model/tokenizer.json", TOKENIZER.read_bytes())
    for name, config in configs.items():
        write(f"model/{name}", json.dumps(config))
    options = {"tokenizer": "model", "chat_template": write("t.jinja", TEMPLATE), **options}
    files = [write_jsonl(f"{n}.jsonl", [{"messages": sum_chat(n)}]) for n in range(3)]
    pack(files[0], "bale", chat=True, **options)
    for file in files[1:]:
        grown = tokbale.pack(file, "bale", append=True, quiet=True)
    assert grown.fingerprint == pack(files, chat=True, **options).fingerprint


@pytest.mark.parametrize("is_given", [False, True])
def test_the_template_for_tools_is_found_too(is_given):
    write("model/tokenizer.json", TOKENIZER.read_bytes())
    templates = {"default": TEMPLATE, "tool_use": "{{ tools | tojson }}" + TEMPLATE}
    options = {"tokenizer": "model", "chat": True}
    if is_given:
        listed = [{"name": name, "template": text} for name, text in templates.items()]
        options["chat_template"] = write("both.json", json.dumps({"chat_template": listed}))
    else:
        write("model/chat_template.jinja", templates["default"])
        write("model/additional_chat_templates/tool_use.jinja", templates["tool_use"])
    tools = [{"name": "add", "description": "Adds numbers."}]
    files = [write_jsonl(f"{n}.jsonl", [{"messages": sum_chat(n), "tools": tools}]) for n in (1, 2)]
    pack(files[0], "bale", **options)
    with pytest.raises(tokbale.FolderError, match="is not the chat template"):
        tokbale.pack(files[1], "bale", append=True, chat_template=write("one.jinja", TEMPLATE))
    grown = tokbale.pack(files[1], "bale", append=True, quiet=True)
    assert grown.fingerprint == pack(files, **options).fingerprint
