"""The driver's settings for stores and the Hub, as Ray's workers are given them."""

from __future__ import annotations

import os
import sys
from typing import Any, NamedTuple

from tokbale.support.files import digest

_PREFIXES = (
    *("AWS_", "FSSPEC_", "GOOGLE_", "GCSFS_", "STORAGE_EMULATOR_", "AZURE_"),
    *("HF_", "HUGGING_FACE_", "HUGGINGFACE_"),
)
# These lead to a service that only the driver's own machine has.
_MACHINES_OWN = ("AWS_CONTAINER_",)
# A worker's own value of the first would spoil or outrank the driver's of the second.
_GIVES_WAY = {
    "AWS_SESSION_TOKEN": "AWS_ACCESS_KEY_ID",
    "AWS_SECURITY_TOKEN": "AWS_ACCESS_KEY_ID",
    "AWS_ENDPOINT_URL_S3": "AWS_ENDPOINT_URL",
}
_PROFILES = {"AWS_PROFILE", "AWS_DEFAULT_PROFILE"}
# With it a hash of the settings says nothing about them.
_SALT = os.urandom(16).hex()


class DriverSettings(NamedTuple):
    """They hold credentials, so they travel as a task's argument. Ray logs a `runtime_env`."""

    variables: dict[str, str]
    fsspec_config: dict[str, Any]

    def __repr__(self) -> str:
        return "DriverSettings(…)"

    @classmethod
    def here(cls) -> DriverSettings:
        from fsspec.config import conf

        variables = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(_PREFIXES) and not name.startswith(_MACHINES_OWN)
        }
        # A login leaves the token in a file. Any source on the Hub has loaded the library.
        hub = sys.modules.get("huggingface_hub")
        if hub and (token := hub.get_token()):
            variables["HF_TOKEN"] = token
        return cls(variables, dict(conf))

    def runtime_env(self) -> dict[str, Any]:
        """It gets these tasks worker processes of their own, which no other settings have met."""
        return {"env_vars": {"TOKBALE_SETTINGS": digest([_SALT, repr(tuple(self))])}}

    def adopt(self) -> None:
        """This must come before anything loads that reads them."""
        for own, drivers in _GIVES_WAY.items():
            if drivers in self.variables:
                os.environ.pop(own, None)
        for name, value in self.variables.items():
            # A file or folder of the driver's may not be on this machine.
            is_path = os.path.isabs(value) and not name.endswith(("KEY", "TOKEN", "SECRET"))
            if name not in _PROFILES and (not is_path or os.path.exists(value)):
                os.environ[name] = value
        # These come after the variables that say where the profiles are.
        for name in self.variables.keys() & _PROFILES:
            if _has_aws_profile(self.variables[name]):
                os.environ[name] = self.variables[name]
        from fsspec.config import conf

        conf.update(self.fsspec_config)


def _has_aws_profile(name: str) -> bool:
    """botocore refuses one that is absent, even on a machine that has a role of its own."""
    try:
        from botocore.session import Session
    except ImportError:
        return False
    return name in Session().available_profiles
