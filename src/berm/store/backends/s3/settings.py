"""The settings of the s3 backend, with the older spellings folded into the current ones."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from berm.store.backends.faults import misconfigured
from berm.store.backends.options import nested, read_options, refuse_both

_SECONDS = {"h": 3600, "m": 60, "s": 1}
_FLAT_ROLE_SETTINGS = {
    "role_arn": "role_arn",
    "session_name": "session_name",
    "external_id": "external_id",
    "assume_role_duration_seconds": "duration",
    "assume_role_policy": "policy",
    "assume_role_policy_arns": "policy_arns",
    "assume_role_tags": "tags",
    "assume_role_transitive_tag_keys": "transitive_tag_keys",
}


class Role(Struct, kw_only=True):
    role_arn: str
    duration: str = ""
    policy: str = ""
    policy_arns: list[str] = []
    session_name: str = ""

    def __post_init__(self) -> None:
        if self.duration and not 900 <= self.seconds <= 43200:
            raise misconfigured('The "duration" of a role must be between 15m and 12h, written as in "1h30m".')

    @property
    def seconds(self) -> int:
        part = r"(\d+(?:\.\d+)?)([hms])"
        parts = re.findall(part, self.duration) if re.fullmatch(f"(?:{part})+", self.duration) else []
        return int(sum(float(amount) * _SECONDS[unit] for amount, unit in parts))


class AssumedRole(Role, kw_only=True):
    external_id: str = ""
    source_identity: str = ""
    tags: dict[str, str] = {}
    transitive_tag_keys: list[str] = []


class WebIdentity(Role, kw_only=True):
    web_identity_token: str = ""
    web_identity_token_file: str = ""


class _Endpoints(Struct):
    s3: str = ""
    dynamodb: str = ""
    sts: str = ""
    iam: str = ""
    sso: str = ""


class S3Settings(Struct, kw_only=True):
    bucket: str
    key: str
    region: str
    workspace_key_prefix: str = "env:"
    use_lockfile: bool = False
    dynamodb_table: str = ""

    acl: str = ""
    encrypt: bool = False
    kms_key_id: str = ""
    sse_customer_key: str = ""
    state_tags: dict[str, str] = {}
    lock_tags: dict[str, str] = {}
    skip_s3_checksum: bool = False

    access_key: str = ""
    secret_key: str = ""
    token: str = ""
    profile: str = ""
    shared_credentials_file: str = ""
    shared_credentials_files: list[str] = []
    shared_config_files: list[str] = []
    assume_role: dict[str, Any] | list[dict[str, Any]] | None = None
    assume_role_with_web_identity: dict[str, Any] | list[dict[str, Any]] | None = None
    allowed_account_ids: list[str] = []
    forbidden_account_ids: list[str] = []
    skip_metadata_api_check: bool = False
    ec2_metadata_service_endpoint: str = ""
    ec2_metadata_service_endpoint_mode: Literal["", "IPv4", "IPv6"] = ""
    sts_region: str = ""

    endpoints: dict[str, Any] | list[dict[str, Any]] | None = None
    endpoint: str = ""
    dynamodb_endpoint: str = ""
    sts_endpoint: str = ""
    iam_endpoint: str = ""
    use_path_style: bool = False
    force_path_style: bool = False
    use_dualstack_endpoint: bool | None = None
    use_fips_endpoint: bool | None = None
    custom_ca_bundle: str = ""
    insecure: bool = False
    http_proxy: str = ""
    https_proxy: str = ""
    no_proxy: str = ""
    max_retries: int = 5
    retry_mode: Literal["standard", "adaptive"] = "standard"

    # Berm never makes the checks that these turn off.
    skip_credentials_validation: bool = False
    skip_region_validation: bool = False
    skip_requesting_account_id: bool = False


def read_s3_settings(given: Mapping[str, Any], environment: Mapping[str, str]) -> S3Settings:
    settings = read_options(
        S3Settings,
        _with_nested_role(given),
        'the "s3" backend',
        environment,
        region="AWS_REGION AWS_DEFAULT_REGION",
        sse_customer_key="AWS_SSE_CUSTOMER_KEY",
        retry_mode="AWS_RETRY_MODE",
        max_retries="AWS_MAX_ATTEMPTS",
        custom_ca_bundle="AWS_CA_BUNDLE",
        use_path_style="AWS_S3_USE_PATH_STYLE",
        use_dualstack_endpoint="AWS_USE_DUALSTACK_ENDPOINT",
        use_fips_endpoint="AWS_USE_FIPS_ENDPOINT",
        skip_metadata_api_check="AWS_EC2_METADATA_DISABLED",
        ec2_metadata_service_endpoint="AWS_EC2_METADATA_SERVICE_ENDPOINT AWS_METADATA_URL",
        ec2_metadata_service_endpoint_mode="AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE",
    )
    if given.get("workspace_key_prefix") == "":
        settings.workspace_key_prefix = ""
    for name in ("key", "workspace_key_prefix"):
        path = getattr(settings, name)
        if path != path.strip("/") or "//" in path:
            raise misconfigured(f'"{name}" cannot start or end with "/", or contain "//".')
    if bool(settings.access_key) != bool(settings.secret_key):
        raise misconfigured('"access_key" and "secret_key" must be set together.')
    if settings.sse_customer_key and not settings.encrypt:
        raise misconfigured('"sse_customer_key" needs "encrypt = true". Without it, other tools do not use the key.')
    refuse_both(settings, "kms_key_id", "sse_customer_key")
    refuse_both(settings, "allowed_account_ids", "forbidden_account_ids")
    refuse_both(settings, "shared_credentials_file", "shared_credentials_files")
    return settings


def read_endpoints(settings: S3Settings) -> dict[str, str]:
    """By service, as the settings give them. Berm never calls IAM."""
    given = read_options(_Endpoints, next(iter(nested(settings.endpoints)), {}), '"endpoints"', {})
    if given.sso:
        raise misconfigured('Berm does not support "endpoints.sso". Set AWS_ENDPOINT_URL_SSO instead.')
    found = {}
    for service, older in (("s3", "endpoint"), ("dynamodb", "dynamodb_endpoint"), ("sts", "sts_endpoint")):
        if getattr(given, service) and getattr(settings, older):
            raise misconfigured(f'Only one of "endpoints.{service}" and "{older}" can be set.')
        found[service] = getattr(given, service) or getattr(settings, older)
    return found


def read_roles(settings: S3Settings, environment: Mapping[str, str]) -> list[Role]:
    """In the order in which they are assumed."""
    roles: list[Role] = []
    for given in nested(settings.assume_role_with_web_identity):
        variables = {"role_arn": "AWS_ROLE_ARN", "session_name": "AWS_ROLE_SESSION_NAME"}
        if not (given.get("web_identity_token") or given.get("web_identity_token_file")):
            variables["web_identity_token"] = "AWS_WEB_IDENTITY_TOKEN"
            variables["web_identity_token_file"] = "AWS_WEB_IDENTITY_TOKEN_FILE"
        role = read_options(WebIdentity, given, '"assume_role_with_web_identity"', environment, **variables)
        if bool(role.web_identity_token) == bool(role.web_identity_token_file):
            raise misconfigured('Set exactly one of "web_identity_token" and "web_identity_token_file".')
        roles.append(role)
    return roles + [read_options(AssumedRole, given, '"assume_role"', {}) for given in nested(settings.assume_role)]


def _with_nested_role(given: Mapping[str, Any]) -> Mapping[str, Any]:
    flat = [name for name in _FLAT_ROLE_SETTINGS if given.get(name)]
    rest = {name: value for name, value in given.items() if name not in _FLAT_ROLE_SETTINGS}
    if not flat:
        return rest
    if given.get("assume_role"):
        raise misconfigured(f'"{flat[0]}" cannot be set beside "assume_role". Move it in there.')
    role = {_FLAT_ROLE_SETTINGS[name]: given[name] for name in flat}
    if "duration" in role:
        role["duration"] = f"{role['duration']}s"
    return rest | {"assume_role": role}
