"""The AWS account that the settings describe: its credentials, the roles assumed with them, and calls made as it."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from threading import Lock
from typing import Any
from urllib.parse import urlencode

import msgspec

from berm.net.client import Client
from berm.net.tls import tls_context
from berm.store.backends.faults import failed, misconfigured
from berm.store.backends.options import first_set, read_named_file, resolve
from berm.store.backends.s3.calls import Call, Caller, read_xml
from berm.store.backends.s3.endpoints import Endpoints
from berm.store.backends.s3.profiles import Profile
from berm.store.backends.s3.settings import AssumedRole, Role, S3Settings, WebIdentity, read_roles
from berm.store.backends.s3.signing import Keys
from berm.store.backends.web import Reply

KeySource = Callable[[], Keys]

# What is asked of each service that speaks JSON: the prefix of its operations, and the protocol's version.
_JSON_SERVICES = {"dynamodb": ("DynamoDB_20120810", "1.0"), "kms": ("TrentService", "1.1")}
_USUAL_ROLE_SECONDS = 3600
_RENEWAL_SECONDS = 300
_SHORTEST_USE_SECONDS = 30


class Account:
    def __init__(self, settings: S3Settings, directory: Path, environment: Mapping[str, str]) -> None:
        self._settings = settings
        self._directory = directory
        proxies = {
            "HTTPS_PROXY": settings.https_proxy,
            "HTTP_PROXY": settings.http_proxy,
            "NO_PROXY": settings.no_proxy,
        }
        self._environment = {**environment, **{name: value for name, value in proxies.items() if value}}
        self._roles = read_roles(settings, environment)
        self._profile = Profile(settings, directory, environment)
        self.endpoints = Endpoints(settings, self._profile, environment)
        bundle = settings.custom_ca_bundle or self._profile.values.get("ca_bundle")
        self._bundle = resolve(directory, bundle, environment) if bundle else None
        authorities = read_named_file("custom_ca_bundle", self._bundle).decode("latin-1") if self._bundle else ""
        is_custom = self._bundle or settings.insecure
        tls = tls_context(environment, authorities, insecure=settings.insecure) if is_custom else None
        self._caller = Caller(Client(self._environment, tls), settings, environment)
        self._source: KeySource | None = None
        self._signing_in = Lock()

    def send(self, call: Call) -> Reply:
        return self._caller.send(call, self._keys)

    def ask(self, service: str, operation: str, place: str, expected: tuple[str, ...] = (), **request: Any) -> Reply:
        """A call to a service that speaks JSON."""
        prefix, version = _JSON_SERVICES[service]
        headers = {"X-Amz-Target": f"{prefix}.{operation}", "Content-Type": f"application/x-amz-json-{version}"}
        endpoint, body = self.endpoints.service(service), msgspec.json.encode(request)
        return self.send(
            Call(operation=operation, place=place, endpoint=endpoint, headers=headers, body=body, expected=expected)
        )

    def close(self) -> None:
        self._caller.close()

    def _keys(self) -> Keys:
        with self._signing_in:
            self._source = self._source or self._sign_in()
            return self._source()

    def _sign_in(self) -> KeySource:
        roles = self._roles
        source = None if roles and isinstance(roles[0], WebIdentity) else self._own_keys()
        for role in roles:
            source = self._assumed(role, source)
        assert source
        allowed, forbidden = self._settings.allowed_account_ids, self._settings.forbidden_account_ids
        if allowed or forbidden:
            (account,) = self._sts("GetCallerIdentity", {}, source, "Account")
            if account in forbidden or (allowed and account not in allowed):
                setting = "forbidden_account_ids" if forbidden else "allowed_account_ids"
                raise misconfigured(
                    f'The credentials belong to the AWS account {account}, which "{setting}" rules out.'
                )
        return source

    def _own_keys(self) -> KeySource:
        settings, environment, profile = self._settings, self._environment, self._profile
        found = [Keys(settings.access_key, settings.secret_key, settings.token)]
        if not settings.profile:
            key_id = first_set(environment, "AWS_ACCESS_KEY_ID AWS_ACCESS_KEY")
            secret = first_set(environment, "AWS_SECRET_ACCESS_KEY AWS_SECRET_KEY")
            found.append(Keys(key_id, secret, settings.token or environment.get("AWS_SESSION_TOKEN", "")))
        token_file = "" if settings.profile else environment.get("AWS_WEB_IDENTITY_TOKEN_FILE", "")
        # For the peers a profile's keys come before its SSO session, and for botocore after.
        if not token_file and not profile.values.get("role_arn"):
            names = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
            key_id, secret, token = (profile.values.get(name, "") for name in names)
            found.append(Keys(key_id, secret, token or profile.values.get("aws_security_token", "")))
        if usable := [keys for keys in found if keys.id and keys.secret]:
            return lambda: usable[0]
        if token_file and (role := environment.get("AWS_ROLE_ARN")):
            name = environment.get("AWS_ROLE_SESSION_NAME", "")
            return self._assumed(
                WebIdentity(role_arn=role, session_name=name, web_identity_token_file=token_file), None
            )
        if profile.chosen and not profile.exists:
            files = f"{profile.config_file} nor {profile.credentials_file}"
            raise misconfigured(f'The AWS profile "{profile.chosen}" is in neither {files}.')
        from berm.store.backends.s3.chain import Chain

        return Chain(settings, profile, str(self._bundle or ""), self.endpoints, environment)

    def _assumed(self, role: Role, source: KeySource | None) -> KeySource:
        keys, renew_at = Keys("", ""), 0.0

        def current() -> Keys:
            nonlocal keys, renew_at
            # By this machine's clock, which may differ from the service's but runs on while the machine sleeps.
            if (now := time.time()) >= renew_at:
                operation = "AssumeRoleWithWebIdentity" if isinstance(role, WebIdentity) else "AssumeRole"
                wanted = ("AccessKeyId", "SecretAccessKey", "SessionToken", "Expiration")
                *granted, expiry = self._sts(operation, self._role_request(role), source, *wanted)
                # A compatible service may grant less time than was asked for.
                ends = min(now + (role.seconds or _USUAL_ROLE_SECONDS), _timestamp(expiry))
                keys, renew_at = Keys(*granted), max(ends - _RENEWAL_SECONDS, now + _SHORTEST_USE_SECONDS)
            return keys

        return current

    def _role_request(self, role: Role) -> dict[str, object]:
        request: dict[str, object] = {
            "RoleArn": role.role_arn,
            "RoleSessionName": role.session_name or "berm",
            "DurationSeconds": role.seconds,
            "Policy": role.policy,
        }
        request |= {f"PolicyArns.member.{n}.arn": arn for n, arn in enumerate(role.policy_arns, 1)}
        if isinstance(role, WebIdentity):
            path = resolve(self._directory, role.web_identity_token_file, self._environment)
            token = role.web_identity_token.encode() or read_named_file("web_identity_token_file", path)
            request["WebIdentityToken"] = token.strip()
        if isinstance(role, AssumedRole):
            request |= {"ExternalId": role.external_id, "SourceIdentity": role.source_identity}
            request |= {f"TransitiveTagKeys.member.{n}": key for n, key in enumerate(role.transitive_tag_keys, 1)}
            for n, (key, value) in enumerate(role.tags.items(), 1):
                request |= {f"Tags.member.{n}.Key": key, f"Tags.member.{n}.Value": value}
        return {name: value for name, value in request.items() if value or name.startswith("Tags.")}

    def _sts(self, operation: str, request: Mapping[str, object], source: KeySource | None, *wanted: str) -> list[str]:
        """The text of the reply's `wanted` elements."""
        call = Call(
            operation=operation,
            place=f"the role {request['RoleArn']}" if request else "AWS STS",
            endpoint=self.endpoints.service("sts"),
            headers={"Content-Type": "application/x-www-form-urlencoded; charset=utf-8"},
            body=urlencode({"Action": operation, "Version": "2011-06-15", **request}).encode(),
        )
        document = read_xml(self._caller.send(call, source), f"{operation}Response")
        texts = [(document.findtext(f".//{name}") or "").strip() for name in wanted]
        if not all(texts):
            raise failed("use", call.place, f"the reply to {operation} is incomplete")
        return texts


def _timestamp(text: str) -> float:
    from datetime import datetime

    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        return float("inf")
