"""Signed calls to one AWS account and region, with the SDK's credential chain and errors in a user's terms."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from threading import RLock
from types import SimpleNamespace
from typing import Any

from berm.diagnostics import BermError, Diagnostic, error, needing_extra

with needing_extra("CloudFormation", "cloudformation"):
    import botocore.session
    from botocore import exceptions
    from botocore.config import Config
    from botocore.credentials import AssumeRoleCredentialFetcher, CredentialResolver, DeferredRefreshableCredentials
    from botocore.parsers import ResponseParserError

_EXPIRED = ("ExpiredToken", "ExpiredTokenException", "RequestExpired", "TokenRefreshRequired")
_INVALID = ("InvalidClientTokenId", "InvalidAccessKeyId", "SignatureDoesNotMatch", "IncompleteSignature")
_LOG_IN = "Log in again (aws sso login, say), or set AWS_PROFILE or AWS_ACCESS_KEY_ID."


class CallFailed(BermError):
    """`code` is the service's; `status` is 0 if no answer came."""

    def __init__(self, summary: str, message: str, code: str = "", status: int = 0) -> None:
        super().__init__(Diagnostic(summary, message))
        self.message = message
        self.code = code
        self.status = status

    @property
    def is_throttled(self) -> bool:
        return self.status == 429 or "Throttl" in self.code or self.code == "RequestLimitExceeded"

    @property
    def is_transient(self) -> bool:
        return self.status >= 500 or self.code == "Unreachable"


@contextmanager
def _translated(operation: str) -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as cause:
        problem, status = cause.response.get("Error", {}), cause.response["ResponseMetadata"].get("HTTPStatusCode", 0)
        code = problem.get("Code", "")
        if code in _EXPIRED:
            raise CallFailed("AWS credentials have expired", _LOG_IN, code, status) from None
        if code in _INVALID:  # These answers quote the signed request.
            raise CallFailed("AWS credentials were refused", f"AWS said {code}. {_LOG_IN}", code, status) from None
        message = (problem.get("Message") or f"The answer was {code or status}.")[:2000]
        raise CallFailed(f"AWS refused {cause.operation_name}", message, code, status) from None
    except ResponseParserError:  # As from a proxy, or an emulator that lacks the call.
        raise CallFailed(f"Failed to {operation}", "The answer was not one that AWS gives.", status=502) from None
    except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError):
        raise CallFailed("No AWS credentials", f"None were found. {_LOG_IN}") from None
    except (exceptions.SSOError, exceptions.TokenRetrievalError, exceptions.CredentialRetrievalError, RuntimeError):
        raise CallFailed("AWS credentials have expired", f"They could not be renewed. {_LOG_IN}") from None
    except (exceptions.BotoCoreError, ValueError) as cause:
        if "header" in str(cause).lower():
            raise CallFailed("Invalid AWS credentials", "One holds a character that cannot be sent.") from None
        unreachable = isinstance(cause, exceptions.ConnectionError | exceptions.HTTPClientError)
        raise CallFailed(f"Failed to {operation}", f"{cause}.", "Unreachable" if unreachable else "") from None


class Account:
    """Safe to use from several threads."""

    def __init__(self, environment: Mapping[str, str], region: str = "") -> None:
        self._environment = environment
        self._region = region or environment.get("AWS_REGION") or environment.get("AWS_DEFAULT_REGION")
        self._lock = RLock()
        self._clients: dict[str, Any] = {}
        self._roles: dict[str, Account] = {}
        self._session = session = botocore.session.Session()
        settings = {
            "profile": environment.get("AWS_PROFILE") or environment.get("AWS_DEFAULT_PROFILE"),
            "config_file": environment.get("AWS_CONFIG_FILE"),
            "credentials_file": environment.get("AWS_SHARED_CREDENTIALS_FILE"),
        }
        for name, value in settings.items():
            if value:
                session.set_config_variable(name, value)
        keys = [environment.get(name) for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")]
        if all(keys[:2]):
            session.set_credentials(*keys)

    @cached_property
    def known_region(self) -> str:
        """Empty if none is configured."""
        with _translated("read the AWS configuration"):
            return self._region or self._session.get_config_variable("region") or ""

    @property
    def region(self) -> str:
        if not self.known_region:
            raise error("No AWS region", "Set AWS_REGION, a region in your AWS profile, or the variable stack_region.")
        return self.known_region

    @cached_property
    def id(self) -> str:
        return self.call("sts", "get_caller_identity")["Account"]

    @cached_property
    def pseudo_parameters(self) -> dict[str, str]:
        with self._lock, _translated("find the AWS partition"):
            partition = self.client("cloudformation").meta.partition
            known = self._session.get_data("endpoints")["partitions"]
        suffix = next((each["dnsSuffix"] for each in known if each["partition"] == partition), "amazonaws.com")
        return {
            "AWS::AccountId": self.id,
            "AWS::Region": self.region,
            "AWS::Partition": partition,
            "AWS::URLSuffix": suffix,
        }

    def filled(self, text: str) -> str:
        """With `${AWS::AccountId}` and its like replaced."""
        for name, value in self.pseudo_parameters.items() if "${" in text else ():
            text = text.replace(f"${{{name}}}", value)
        return text

    def call(self, service: str, operation: str, **arguments: Any) -> Any:
        with _translated(f"reach {service}"):
            return getattr(self.client(service), operation)(**arguments)

    def client(self, service: str) -> Any:
        with self._lock:
            if service not in self._clients:
                self._clients[service] = self._new_client(service)
            return self._clients[service]

    def _new_client(self, service: str, **credentials: str) -> Any:
        environment = self._environment
        endpoint = environment.get(f"AWS_ENDPOINT_URL_{service.upper()}") or environment.get("AWS_ENDPOINT_URL")
        config = Config(
            # Calls to CloudFormation are paced, and so retried, by their caller.
            retries={"mode": "standard", "total_max_attempts": 1 if service == "cloudformation" else 3},
            connect_timeout=15,
            max_pool_connections=32,
            s3={"addressing_style": "path"} if endpoint else None,
            user_agent_extra="berm",
        )
        return self._session.create_client(service, self.region, endpoint_url=endpoint, config=config, **credentials)

    def assuming(self, role: str) -> Account:
        """As the CDK does: a role that cannot be assumed is done without, if it is in this very account."""
        with self._lock:
            if role and role not in self._roles:
                self._roles[role] = self._assumed(self.filled(role))
            return self._roles.get(role, self)

    def _assumed(self, role: str) -> Account:
        fetcher = AssumeRoleCredentialFetcher(
            self._new_client, self._session.get_credentials(), role, {"RoleSessionName": f"berm-{os.getpid()}"}
        )
        credentials = DeferredRefreshableCredentials(fetcher.fetch_credentials, "assume-role")
        try:
            with _translated(f"assume {role}"):
                fetcher.fetch_credentials()
        except CallFailed as cause:
            if cause.code == "AccessDenied" and f":{self.id}:" in role:
                return self
            raise
        other = Account({k: v for k, v in self._environment.items() if k != "AWS_ACCESS_KEY_ID"}, self.region)
        given = SimpleNamespace(METHOD="assume-role", load=lambda: credentials)
        other._session.register_component("credential_provider", CredentialResolver([given]))
        return other
