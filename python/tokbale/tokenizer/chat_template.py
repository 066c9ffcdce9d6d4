"""Finds a tokenizer's chat template, and the variables that `apply_chat_template` gives it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tokbale import _native
from tokbale.errors import ArgumentError, TokenizerError, file_errors
from tokbale.format.names import CHAT_TEMPLATE, TOKENIZER_CONFIG
from tokbale.support import files
from tokbale.tokenizer import declared, markers, sandbox
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.side_files import lfs_advice

_TOOL_USE = "additional_chat_templates/tool_use.jinja"
# Where a processor keeps its template.
_PROCESSOR_TEMPLATE = "chat_template.json"


class ChatTemplate(NamedTuple):
    # For messages.
    name: str
    # Whether it stands in for the tokenizer's own.
    is_given: bool
    default: str
    # For conversations that have tools, where the tokenizer has a template for those.
    tool_use: str | None
    # The tokenizer's special tokens, and the user's variables.
    variables: dict[str, Any]

    @property
    def digest(self) -> str:
        return files.digest([self.default, self.tool_use, self.variables])

    @property
    def by_name(self) -> dict[str, str]:
        return {"default": self.default} | ({"tool_use": self.tool_use} if self.tool_use else {})

    def compiled(self) -> tuple[_native.Template, _native.Template | None, str]:
        """The template as the extension takes it."""
        date = self.variables.get("date")
        date = None if date is None else str(date)
        default = sandbox.compiled(self.name, self.default, date)
        tool_use = sandbox.compiled(self.name, self.tool_use, date) if self.tool_use else None
        return default, tool_use, json.dumps(self.variables)


def find(engine: Engine, given: files.StrPath | None, variables: Mapping[str, Any]) -> ChatTemplate:
    """The template in the file `given`, or else the tokenizer's own."""
    if given is None:
        name, templates = f"the chat template of {engine.file.name}", _own_templates(engine)
    else:
        name, templates = str(given), _templates_in(Path(given).expanduser())
    if not templates:
        raise TokenizerError(
            f"{given or engine.file.name}: it has no chat template. Give one with "
            "--chat-template FILE, or use the tokenizer of an instruction-tuned model"
        )
    if "default" not in templates:
        raise TokenizerError(
            f"{name}: none of {', '.join(templates)} is named default. "
            "Give one with --chat-template FILE"
        )
    variables = {**_special_tokens(engine), **variables}
    default, tool_use = templates["default"], templates.get("tool_use")
    return ChatTemplate(name, given is not None, default, tool_use, variables)


def _own_templates(engine: Engine) -> dict[str, str]:
    beside = engine.file.beside
    if content := beside.content(CHAT_TEMPLATE):
        found = {"default": content, "tool_use": beside.content(_TOOL_USE)}
        templates = {name: decoded(engine.file.name, it) for name, it in found.items() if it}
    else:
        templates = named_in(beside.config(TOKENIZER_CONFIG))
        templates = templates or named_in(beside.config(_PROCESSOR_TEMPLATE))
    # Another template than the tokenizer's would train another model than the one meant.
    for file in (CHAT_TEMPLATE, _TOOL_USE, TOKENIZER_CONFIG):
        if why := beside.unreadable.get(file):
            raise TokenizerError(
                f"{engine.file.name}: its {file} may hold the chat template, and cannot be read: "
                f"{why}. Mend that, or give one with --chat-template FILE"
            )
    return templates


def named_in(config: Any) -> dict[str, str]:
    """A config's templates by their names."""
    match config:
        case {"chat_template": str(template)} if template:
            return {"default": template}
        case {"chat_template": [*entries]}:
            return {
                entry["name"]: entry["template"]
                for entry in entries
                if isinstance(entry, dict)
                and all(isinstance(entry.get(key), str) for key in ("name", "template"))
            }
    return {}


def _templates_in(path: Path) -> dict[str, str]:
    if "{%" in str(path) or "{{" in str(path):
        raise ArgumentError("--chat-template takes the path of a file, not a template's text")
    with file_errors(path):
        text = decoded(str(path), path.read_bytes())
    if path.suffix != ".json":
        return {"default": text} if text.strip() else {}
    try:
        return named_in(json.loads(text))
    except ValueError as error:
        raise TokenizerError(f"{path}: it is not JSON ({error})") from None


def decoded(name: str, content: bytes) -> str:
    if advice := lfs_advice(content):
        raise TokenizerError(f"{name}: its chat template is not there: {advice}")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise TokenizerError(f"{name}: its chat template is not UTF-8 ({error})") from None


def _special_tokens(engine: Engine) -> dict[str, str]:
    """`bos_token` and its like. Some tokenizers name theirs only in the model's config."""
    by_id = {f"{role}_token": markers.configured(engine, role) for role in ("bos", "eos")}
    named = declared.roles(declared.merged_config(engine.file.beside))
    return {role: token for role, token in {**by_id, **named}.items() if token}
