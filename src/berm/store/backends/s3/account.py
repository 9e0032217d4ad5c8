"""Clients for the AWS account that the settings describe: credentials, roles, endpoints and errors."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from threading import RLock
from typing import Any

from berm.diagnostics import BermError
from berm.store.backends.faults import failed, misconfigured, needing_extra
from berm.store.backends.objects import PARALLEL_REQUESTS
from berm.store.backends.options import first_set, proxy_for, read_named_file, resolve
from berm.store.backends.s3.settings import AssumedRole, Role, S3Settings, WebIdentity, read_endpoints, read_roles

with needing_extra("s3", "aws"):
    import botocore.session
    from botocore import UNSIGNED, exceptions, handlers
    from botocore.config import Config
    from botocore.credentials import CredentialResolver, DeferredRefreshableCredentials
    from botocore.loaders import create_loader

# Parsing the service descriptions is most of a client's cost, so all sessions share them.
_shared_loader = cache(create_loader)
_BROKEN_DOWNLOAD = (exceptions.IncompleteReadError, exceptions.ResponseStreamingError, exceptions.ReadTimeoutError)


class Answered(Exception):
    """The service gave one of the error codes that the caller expects."""

    def __init__(self, code: str) -> None:
        self.code = code


class Account:
    def __init__(self, settings: S3Settings, directory: Path, environment: Mapping[str, str]) -> None:
        self._settings = settings
        self._directory = directory
        proxies = {
            "HTTP_PROXY": settings.http_proxy,
            "HTTPS_PROXY": settings.https_proxy,
            "NO_PROXY": settings.no_proxy,
        }
        self._environment = {**environment, **{name: value for name, value in proxies.items() if value}}
        self.endpoints = read_endpoints(settings, environment)
        self._roles = read_roles(settings, environment)
        self._session: Any = None
        self._clients: dict[str, Any] = {}
        self._creating = RLock()

    def call(self, service: str, operation: str, place: str, expected: tuple[str, ...] = (), **arguments: Any) -> Any:
        """The reply, with any body read. Raises `Answered` for an error whose code is `expected`."""
        retries = self._settings.max_retries
        while True:
            try:
                reply = getattr(self._client(service), operation)(**arguments)
                try:
                    return reply | {"Body": reply["Body"].read()} if "Body" in reply else reply
                except _BROKEN_DOWNLOAD:
                    # botocore's own retries end when the headers have arrived.
                    if (retries := retries - 1) < 0:
                        raise
            except exceptions.ClientError as cause:
                code = cause.response.get("Error", {}).get("Code", "")
                is_own = cause.operation_name.lower() == operation.replace("_", "")
                if is_own and code in expected:
                    raise Answered(code) from None
                raise _refusal(cause, place, denied=is_own and code in ("AccessDenied", "Forbidden", "403")) from None
            except (exceptions.BotoCoreError, ValueError, OSError) as cause:
                raise failed("use", place, _describe(cause)) from None

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def _client(self, service: str) -> Any:
        with self._creating:
            if service not in self._clients:
                self._session = self._session or self._sign_in()
                self._clients[service] = self._new_client(self._session, service)
            return self._clients[service]

    def _sign_in(self) -> Any:
        session = self._base_session()
        for role in self._roles:
            sts = self._new_client(session, "sts", signed=not isinstance(role, WebIdentity))
            credentials = DeferredRefreshableCredentials(partial(self._assume, sts, role), "assume-role")
            session = self._base_session(credentials)
        allowed, forbidden = self._settings.allowed_account_ids, self._settings.forbidden_account_ids
        if allowed or forbidden:
            account = self._new_client(session, "sts").get_caller_identity()["Account"]
            if account in forbidden or (allowed and account not in allowed):
                setting = "forbidden_account_ids" if forbidden else "allowed_account_ids"
                raise misconfigured(
                    f'The credentials belong to the AWS account {account}, which "{setting}" rules out.'
                )
        return session

    def _base_session(self, assumed: Any = None) -> Any:
        settings, environment = self._settings, self._environment
        session = botocore.session.Session()
        session.register_component("data_loader", _shared_loader())
        profile = settings.profile or first_set(environment, "AWS_PROFILE AWS_DEFAULT_PROFILE")
        credentials_files = settings.shared_credentials_files or [settings.shared_credentials_file]
        variables = {
            "profile": profile,
            "region": settings.region,
            "credentials_file": self._shared_file(credentials_files, "AWS_SHARED_CREDENTIALS_FILE", profile),
            "config_file": self._shared_file(settings.shared_config_files, "AWS_CONFIG_FILE", profile),
            "ec2_metadata_service_endpoint": settings.ec2_metadata_service_endpoint,
            "ec2_metadata_service_endpoint_mode": settings.ec2_metadata_service_endpoint_mode,
        }
        for name, value in variables.items():
            if value:
                session.set_config_variable(name, value)
        if assumed:
            session.register_component("credential_provider", CredentialResolver([_Given(assumed)]))
        elif settings.access_key:
            session.set_credentials(settings.access_key, settings.secret_key, settings.token or None)
        elif not settings.profile and environment.get("AWS_ACCESS_KEY_ID") and environment.get("AWS_SECRET_ACCESS_KEY"):
            token = settings.token or environment.get("AWS_SESSION_TOKEN") or None
            session.set_credentials(environment["AWS_ACCESS_KEY_ID"], environment["AWS_SECRET_ACCESS_KEY"], token)
        elif settings.skip_metadata_api_check:
            session.get_component("credential_provider").remove("iam-role")
        return session

    def _shared_file(self, names: list[str], variable: str, profile: str) -> str:
        """botocore reads one file of each kind, so of several it gets the last that has the profile."""
        names = [name for name in names if name] or [self._environment.get(variable, "")]
        paths = [resolve(self._directory, name, self._environment) for name in names if name]
        section = rf"(?m)^\s*\[\s*(profile\s+)?{re.escape(profile or 'default')}\s*\]".encode()
        having = [path for path in paths[1:] if path.is_file() and re.search(section, path.read_bytes())]
        return str((having or paths[:1])[-1]) if paths else ""

    def _new_client(self, session: Any, service: str, signed: bool = True) -> Any:
        settings = self._settings
        region = (service == "sts" and settings.sts_region) or settings.region
        endpoint = self.endpoints.get(service)
        proxy = proxy_for(endpoint or f"https://{service}.{region}.amazonaws.com", self._environment)
        checksums = "when_required" if settings.skip_s3_checksum else None
        config = Config(
            signature_version=None if signed else UNSIGNED,
            retries={"mode": settings.retry_mode, "max_attempts": settings.max_retries},
            connect_timeout=15,
            max_pool_connections=PARALLEL_REQUESTS,
            tcp_keepalive=True,
            proxies={"http": proxy, "https": proxy} if proxy else {},
            s3={"addressing_style": "path" if settings.use_path_style or settings.force_path_style else "virtual"},
            use_dualstack_endpoint=(settings.use_dualstack_endpoint and not endpoint) or None,
            use_fips_endpoint=(settings.use_fips_endpoint and not endpoint) or None,
            request_checksum_calculation=checksums,
            response_checksum_validation=checksums,
            user_agent_extra=" ".join(filter(None, ("berm", self._environment.get("TF_APPEND_USER_AGENT")))),
        )
        bundle = settings.custom_ca_bundle and str(
            resolve(self._directory, settings.custom_ca_bundle, self._environment)
        )
        verify = False if settings.insecure else bundle or None
        if settings.insecure:
            import warnings

            warnings.filterwarnings("ignore", "Unverified HTTPS request")
        client = session.create_client(service, region, endpoint_url=endpoint, verify=verify, config=config)
        # Waiting for "100 Continue" would add a round trip to every flush of the journal.
        client.meta.events.unregister("before-call.s3", handlers.add_expect_header)
        return client

    def _assume(self, sts: Any, role: Role) -> dict[str, str]:
        arguments: dict[str, Any] = {
            "RoleArn": role.role_arn,
            "RoleSessionName": role.session_name or "berm",
            "DurationSeconds": role.seconds,
            "Policy": role.policy,
            "PolicyArns": [{"arn": arn} for arn in role.policy_arns],
        }
        if isinstance(role, AssumedRole):
            arguments["ExternalId"] = role.external_id
            arguments["SourceIdentity"] = role.source_identity
            arguments["Tags"] = [{"Key": key, "Value": value} for key, value in role.tags.items()]
            arguments["TransitiveTagKeys"] = role.transitive_tag_keys
        if isinstance(role, WebIdentity):
            path = resolve(self._directory, role.web_identity_token_file, self._environment)
            token = role.web_identity_token or read_named_file("web_identity_token_file", path).decode()
            arguments["WebIdentityToken"] = token.strip()
        assume = sts.assume_role_with_web_identity if isinstance(role, WebIdentity) else sts.assume_role
        granted = assume(**{name: value for name, value in arguments.items() if value})["Credentials"]
        return {
            "access_key": granted["AccessKeyId"],
            "secret_key": granted["SecretAccessKey"],
            "token": granted["SessionToken"],
            "expiry_time": granted["Expiration"].isoformat(),
        }


class _Given:
    """A botocore credential provider with its answer ready."""

    METHOD = "assume-role"

    def __init__(self, credentials: Any) -> None:
        self.load = lambda: credentials


def _refusal(cause: Any, place: str, denied: bool) -> BermError:
    problem = cause.response.get("Error", {})
    code = problem.get("Code", "")
    # Complaints about a signature quote the request that was signed, with its session token.
    is_signature = "Signature" in code or "Authorization" in code
    message = "Check the credentials, the region and the clock" if is_signature else problem.get("Message") or ""
    return failed("use", place, f"{cause.operation_name} was answered with {code}. {message}", denied)


def _describe(cause: Exception) -> str:
    if isinstance(cause, exceptions.NoCredentialsError):
        return "no AWS credentials were found. Set AWS_PROFILE or AWS_ACCESS_KEY_ID, or log in with the AWS CLI"
    if "header" in str(cause).lower():
        return "a credential or setting holds a character that cannot be sent, such as a line break"
    return re.sub(r"//[^/\s]*@", "//", str(cause))
