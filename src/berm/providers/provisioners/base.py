"""What the three provisioners share: the `connection` block, and where on this machine they work."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from berm.model.schemas import Attribute, Block
from berm.values.core import Value
from berm.values.types import BOOL, NUMBER, STRING, Null, Type


def optional(of: Type, *names: str) -> dict[str, Attribute]:
    return dict.fromkeys(names, Attribute(type=of, optional=True))


def given(config: Value) -> dict[str, Any]:
    """The arguments that are not null."""
    return {name: value for name, value in config.items() if type(value) is not Null}


class BuiltinProvisioner:
    # `host` is needed, but a resource's block and a provisioner's are merged first, so neither has to hold it.
    connection_schema = Block(
        optional(STRING, "type", "host", "user", "password", "private_key", "certificate", "host_key")
        | optional(STRING, "timeout", "script_path", "target_platform", "agent_identity")
        | optional(STRING, "bastion_host", "bastion_user", "bastion_password", "bastion_private_key")
        | optional(STRING, "bastion_certificate", "bastion_host_key")
        | optional(STRING, "proxy_scheme", "proxy_host", "proxy_user_name", "proxy_user_password")
        | optional(NUMBER, "port", "bastion_port", "proxy_port")
        | optional(BOOL, "agent")
        # WinRM's own arguments, so that such a block is refused for its type and not for one of these.
        | optional(BOOL, "https", "insecure", "use_ntlm")
        | optional(STRING, "cacert")
    )

    def __init__(self, directory: str, environment: Mapping[str, str]) -> None:
        self._directory = directory
        self._environment = environment
