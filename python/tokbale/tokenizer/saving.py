"""Makes the files with which transformers gives a prompt the ids that a bale's documents have."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from tokbale.errors import warn
from tokbale.format.manifest import Manifest
from tokbale.format.names import CHAT_TEMPLATE, TOKENIZER, TOKENIZER_CONFIG
from tokbale.storage.stored_bale import StoredBale
from tokbale.support.files import read_json
from tokbale.tokenizer import chat_template, declared, roles, saved_folder, stored
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.finding import GENERIC_CLASS, TokenizerFile, config_text, templates_listed
from tokbale.tokenizer.side_files import MODEL_CONFIG, Config, SideFiles

# These change no id. The rest of a config is for another class, or could change the pipeline.
_KEPT_SETTINGS = ("model_max_length", "padding_side", "truncation_side", "response_template")
# Jinja drops the newline at its end.
_DEFAULT = "{{% if {key} is undefined %}}{{% set {key} = {value!r} %}}{{% endif %}}\n"
# Beside a model of one of these types, `AutoTokenizer` takes this class whatever the config names.
_FORCED_CLASSES = {
    "qwen2": "Qwen2Tokenizer",
    "qwen3_5": "Qwen3_5Tokenizer",
    "qwen3_5_moe": "Qwen3_5Tokenizer",
    "qwen3_5_moe_text": "Qwen3_5Tokenizer",
    "qwen4_exp": "Qwen3_5Tokenizer",
    "siglip2": "Siglip2Tokenizer",
    "hyperclovax_vision_v2": "GPT2Tokenizer",
}


def save(bale: StoredBale, folder: Path) -> None:
    manifest, in_bale = bale.manifest, stored.files_in(bale)
    name = str(bale.folder.path)
    engine, beside = Engine(TokenizerFile(name, in_bale[TOKENIZER])), SideFiles(name, in_bale.get)
    bales_config = beside.config_as_written(TOKENIZER_CONFIG)

    named = _roles(engine, manifest, bales_config)
    config = _config(engine, named, bales_config)
    templates = {
        key: _with_defaults(template, _variables(template, manifest, named))
        for key, template in _templates(name, bales_config, in_bale.get(CHAT_TEMPLATE)).items()
    }
    files = {TOKENIZER: _tokenizer(engine, manifest)}
    if templates.keys() == {"default"}:
        files[CHAT_TEMPLATE] = templates["default"].encode()
    elif templates:
        config["chat_template"] = templates_listed(templates)
    files[TOKENIZER_CONFIG] = config_text(config)

    saved_folder.write(folder, files)
    _warn_of_ordinary_markers(folder, engine, named)
    _warn_of_forced_class(folder, beside.config(TOKENIZER_CONFIG))


def _tokenizer(engine: Engine, manifest: Manifest) -> bytes:
    """The fields that do not change keep their spelling, and so their meaning."""
    fields: dict[str, Any] = declared.fields_of(engine.file.content)
    fields["truncation"] = fields["padding"] = None
    fields["post_processor"] = _post_processor(manifest.tokenizer.markers.bos, manifest.bos)
    # transformers expects this key.
    fields.setdefault("added_tokens", [])
    if engine.settings["model"].get("dropout"):
        fields["model"] = {**declared.fields_of(bytes(fields["model"])), "dropout": None}
    return msgspec.json.encode(fields)


def _post_processor(bos: str | None, id: int | None) -> Config:
    """It puts any BOS first, and adds nothing else."""
    first, special_tokens = [], {}
    if bos is not None:
        first = [{"SpecialToken": {"id": bos, "type_id": 0}}]
        special_tokens = {bos: {"id": bos, "ids": [id], "tokens": [bos]}}
    single = [*first, {"Sequence": {"id": "A", "type_id": 0}}]
    return {
        "type": "TemplateProcessing",
        "single": single,
        "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": special_tokens,
    }


def _roles(engine: Engine, manifest: Manifest, config: Config) -> roles.Roles:
    """transformers would split text at any other token than an added one, so none gets a role
    unless it is a marker.
    """
    markers = manifest.tokenizer.markers
    named = {
        role: token
        for role, token in declared.roles(config).items()
        if token in engine.added_tokens
    }
    # This holds for conversations that were imported, too.
    is_chat = manifest.is_masked and markers.bos is None and markers.eos is None
    return named | roles.of_markers(engine, markers, is_chat)


def _config(engine: Engine, named: roles.Roles, bales_config: Config) -> dict[str, Any]:
    config: dict[str, Any] = {
        "tokenizer_class": GENERIC_CLASS,
        **named,
        # transformers 4 would add `token_type_ids`, which `generate` refuses.
        "model_input_names": ["input_ids", "attention_mask"],
        "clean_up_tokenization_spaces": False,
        **{key: bales_config[key] for key in _KEPT_SETTINGS if key in bales_config},
    }
    extra = [token for token in declared.extra_texts(bales_config) if token in engine.added_tokens]
    if extra:
        config["additional_special_tokens"] = extra
    return config


def _templates(name: str, config: Config, file: bytes | None) -> dict[str, str]:
    """By their names. The file outranks the config, unless that has the same and more."""
    in_config = chat_template.named_in(config)
    if not file:
        return in_config
    default = chat_template.decoded(name, file)
    return in_config if in_config.get("default") == default else {"default": default}


def _variables(template: str, manifest: Manifest, named: roles.Roles) -> dict[str, Any]:
    """Those that the template reads, and that transformers would not give it."""
    variables = dict(manifest.settings.template_var)
    if not manifest.settings.chat:
        # A template may join a marker that this bale does without to other text.
        variables |= {"bos_token": "", "eos_token": ""}
    return {
        key: value for key, value in variables.items() if key in template and not named.get(key)
    }


def _with_defaults(template: str, variables: Mapping[str, Any]) -> str:
    """A config has no place for them."""
    lines = [_DEFAULT.format(key=key, value=value) for key, value in variables.items()]
    return "".join([*lines, template])


def _warn_of_ordinary_markers(folder: Path, engine: Engine, named: roles.Roles) -> None:
    for token in dict.fromkeys(named.values()):
        if token is not None and token not in engine.added_tokens:
            warn(
                f"{folder}: the marker {token!r} is an ordinary token of the vocabulary. "
                "transformers splits a text wherever that occurs, so a prompt that has it may get "
                "other ids than in the bale"
            )


def _warn_of_forced_class(folder: Path, own_config: Config) -> None:
    match read_json(folder / MODEL_CONFIG):
        case {"model_type": str(model_type)} if model_type in _FORCED_CLASSES:
            forced = _FORCED_CLASSES[model_type]
            if own_config.get("tokenizer_class") not in (forced, f"{forced}Fast"):
                warn(
                    f"{folder / MODEL_CONFIG}: beside a {model_type} model, AutoTokenizer rebuilds "
                    f"any tokenizer as a {forced}, which may give other ids than in the bale. "
                    f"Load it with {GENERIC_CLASS}.from_pretrained, or save it to its own folder"
                )
