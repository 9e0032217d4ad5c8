"""Calls Resource Manager through Azure's SDK, which signs in, retries, pages and polls. Replies are plain data."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from threading import Event
from typing import Any

from berm.diagnostics import BermError, Diagnostic, error, needing_extra
from berm.model.providers import ProviderLost
from berm.providers.arm.failures import explained
from berm.providers.arm.resource_ids import cannot_be_deleted
from berm.providers.arm.schema import Stack
from berm.providers.arm.what_if import held_by

with needing_extra("ARM and Bicep", "azure"):
    from azure import identity
    from azure.core import exceptions
    from azure.mgmt.resource.deployments import DeploymentsMgmtClient
    from azure.mgmt.resource.deploymentstacks import DeploymentStacksClient

# Fixed, so that a newer SDK asks for nothing else. The SDK cannot delete a stack at an earlier version.
STACKS_VERSION, DEPLOYMENTS_VERSION = "2025-07-01", "2024-11-01"
_POLL_SECONDS = 2
_FINISHED = ("succeeded", "failed", "canceled")


class Refused(BermError):
    """Azure answered, with an error."""

    code = ""


def sign_in(environment: Mapping[str, str]) -> Any:
    """A client secret may also come under the names that Terraform's provider reads."""
    logging.getLogger("azure").addHandler(logging.NullHandler())  # Or Python prints the SDK's warnings.
    authority = environment.get("AZURE_AUTHORITY_HOST")
    options: dict[str, Any] = {"authority": authority, "disable_instance_discovery": True} if authority else {}
    try:
        for prefix in ("AZURE", "ARM"):
            tenant, client, secret = (
                environment.get(f"{prefix}_{name}") for name in ("TENANT_ID", "CLIENT_ID", "CLIENT_SECRET")
            )
            if tenant and client and secret:
                return identity.ClientSecretCredential(tenant, client, secret, **options)
        return identity.DefaultAzureCredential(**options)
    except (ValueError, OSError) as cause:
        raise error("Cannot sign in to Azure", str(cause)) from None


def _on_unmanage(live: dict[str, Any] | None) -> dict[str, str]:
    """What becomes of the resources that leave a stack. Unless told to detach it, a stack fails on a vault's secret."""
    modes = {"resources": "delete", "resourceGroups": "delete", "managementGroups": "detach"}
    return modes | ({"resourcesWithoutDeleteSupport": "detach"} if any(map(cannot_be_deleted, held_by(live))) else {})


class Service:
    """For one stack. Every method blocks, and raises `BermError`."""

    def __init__(self, stack: Stack, credential: Any, environment: Mapping[str, str], stopping: Event) -> None:
        self._url = environment.get("BERM_AZURE_ENDPOINT", "https://management.azure.com").rstrip("/")
        options: dict[str, Any] = {"credential_scopes": [f"{self._url}/.default"], "polling_interval": _POLL_SECONDS}
        where = (credential, stack.text("subscription_id"), self._url)
        self._stacks = DeploymentStacksClient(*where, api_version=STACKS_VERSION, **options).deployment_stacks
        self._deployments: Any = DeploymentsMgmtClient(*where, api_version=DEPLOYMENTS_VERSION, **options)
        self._stack = stack
        self._group = [name for name in map(stack.text, ("resource_group", "management_group")) if name]
        self._level = stack.level.replace(" ", "_")
        in_resource_group = stack.level == "resource group"
        self._location = {} if in_resource_group else {"location": stack.text("location")}
        self._at_scope = "" if in_resource_group else f"_at_{self._level}_scope"
        self._stopping = stopping

    def find(self) -> dict[str, Any] | None:
        """Waits for an operation that is under way, such as one that a crashed run started."""
        while True:
            try:
                with self._translating():
                    found = self._on_stack("get").as_dict()
            except Refused as failure:
                if failure.code in ("DeploymentStackNotFound", "ResourceNotFound", "ResourceGroupNotFound"):
                    return None
                raise
            if found["properties"]["provisioningState"].lower() in _FINISHED:
                return found
            self._pause(_POLL_SECONDS)

    def template(self) -> dict[str, Any] | None:
        """None if the stack was deployed from a link."""
        with self._translating():
            return self._on_stack("export_template").as_dict().get("template")

    def what_if(self) -> dict[str, Any]:
        begin = getattr(self._deployments.deployments, f"begin_what_if{self._at_scope}")
        settings = {"mode": "Incremental", "whatIfSettings": {"resultFormat": "FullResourcePayloads"}}
        body = {"properties": self._stack.content | settings, **self._location}
        with self._translating():
            result = self._awaited(begin(*self._group, self._stack.text("name")[:64], body)).as_dict()
        if result.get("error") or result.get("status", "").lower() != "succeeded":
            raise self._refused(result.get("error") or {"message": "What-if did not succeed."})
        return result.get("properties") or {}

    def deploy(self, live: dict[str, Any] | None) -> tuple[Diagnostic, ...]:
        """Returns what went wrong once Azure had taken the request. Settings that Berm does not manage are kept."""
        held = live["properties"] if live else {}
        properties = {
            "actionOnUnmanage": _on_unmanage(live),
            "denySettings": {"mode": "none"},
            **{name: held[name] for name in ("denySettings", "description") if held.get(name)},
            **self._stack.content,
        }
        tags = {"tags": live["tags"]} if live and live.get("tags") else {}
        with self._translating():
            poller = self._on_stack("begin_create_or_update", {"properties": properties, **tags, **self._location})
        try:
            with self._translating():
                self._awaited(poller)
        except Refused as failure:
            return failure.diagnostics
        return ()

    def delete(self, live: dict[str, Any]) -> None:
        modes = _on_unmanage(live).items()
        options = {"unmanage_action_" + re.sub("(?=[A-Z])", "_", name).lower(): mode for name, mode in modes}
        with self._translating():
            self._awaited(self._on_stack("begin_delete", **options))

    def operations(self, deployment_id: str) -> list[dict[str, Any]]:
        listed = getattr(self._deployments.deployment_operations, f"list{self._at_scope}")
        with self._translating():
            found = listed(*self._group, deployment_id.rpartition("/")[2])
            return [each.as_dict().get("properties") or {} for each in found]

    def _on_stack(self, action: str, *arguments: Any, **options: Any) -> Any:
        method = getattr(self._stacks, f"{action}_at_{self._level}")
        return method(*self._group, self._stack.text("name"), *arguments, **options)

    def _awaited(self, poller: Any) -> Any:
        while not poller.done():
            self._pause(0.02)
        return poller.result()

    def _pause(self, seconds: float) -> None:
        if self._stopping.wait(seconds):
            detail = f"Azure goes on with {self._stack.text('name')}. The next run waits for it to finish."
            raise ProviderLost(*error("Stopped waiting for Azure", detail).diagnostics)

    def _refused(self, fault: dict[str, Any]) -> Refused:
        failure = Refused(*explained(fault, self._stack.scope))
        failure.code = fault.get("code", "")
        return failure

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except exceptions.ClientAuthenticationError as cause:
            advice = "Run az login, or set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET."
            raise error("Cannot sign in to Azure", f"{cause.message}\n{advice}") from None
        except exceptions.HttpResponseError as cause:
            try:
                fault = dict(cause.response.json()["error"])  # type: ignore[union-attr]
            except (AttributeError, KeyError, TypeError, ValueError):
                fault = {"message": f"The reply was HTTP {cause.status_code}, with no reason."}
            raise self._refused(fault) from None
        except exceptions.AzureError as cause:
            raise error("Cannot reach Azure", f"{self._url}: {cause.message}") from None
        except ValueError:  # As from a proxy's own page.
            raise error("Cannot reach Azure", f"The answer from {self._url} was not one that Azure gives.") from None
