"""Where a service or a bucket is reached, and what requests to it are signed for. The tests compare with botocore."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import quote, urlsplit

from msgspec import Struct

from berm.store.backends.faults import misconfigured
from berm.store.backends.options import first_set
from berm.store.backends.s3.profiles import Profile
from berm.store.backends.s3.settings import S3Settings, read_endpoints

# Only the usual endpoints are worked out here, since loading botocore's rules takes as long as a small plan.
_USUAL_REGION = r"(us|us-gov|eu|ap|sa|ca|me|af|il|mx)-[a-z]+-\d+"
_SPECIAL_BUCKET = r"arn:.*|.*--(x|xa|op)-s3"


class Endpoint(Struct, frozen=True):
    url: str
    """With no slash at its end."""
    service: str
    region: str


class Endpoints:
    def __init__(self, settings: S3Settings, profile: Profile, environment: Mapping[str, str]) -> None:
        self._settings = settings
        self._profile = profile
        self._environment = environment
        self._given = read_endpoints(settings)
        fips, dualstack = settings.use_fips_endpoint, settings.use_dualstack_endpoint
        self._variant = {
            "UseFIPS": profile.is_on("use_fips_endpoint") if fips is None else fips,
            "UseDualStack": profile.is_on("use_dualstack_endpoint") if dualstack is None else dualstack,
        }
        self._services: dict[str, Endpoint] = {}

    def service(self, name: str) -> Endpoint:
        if name not in self._services:
            region = _checked((name == "sts" and self._settings.sts_region) or self._settings.region)
            url = self._custom(name) or self._usual(name, region)
            self._services[name] = Endpoint(url, name, region) if url else _by_rules(name, region, self._variant)
        return self._services[name]

    def bucket(self, name: str) -> Endpoint:
        region, custom = _checked(self._settings.region), self._custom("s3")
        url = custom or self._usual("s3", region)
        wants_path = self._settings.use_path_style or self._settings.force_path_style
        if not url or re.fullmatch(_SPECIAL_BUCKET, name):
            place = {"Endpoint": custom} if custom else self._variant
            options = {"ForcePathStyle": wants_path, "UseArnRegion": True, "DisableS3ExpressSessionAuth": True}
            return _by_rules("s3", region, {"Bucket": name, **place, **options})
        if wants_path or not _can_lead_host(name, url):
            return Endpoint(f"{url}/{quote(name, safe='')}", "s3", region)
        return Endpoint(url.replace("://", f"://{name}.", 1), "s3", region)

    def _usual(self, service: str, region: str) -> str:
        is_usual = re.fullmatch(_USUAL_REGION, region) and not any(self._variant.values())
        return f"https://{service}.{region}.amazonaws.com" if is_usual else ""

    def _custom(self, service: str) -> str:
        service = service.replace("-", "_")
        name, environment = service.upper(), self._environment
        is_ignored = environment.get("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "").lower() == "true"
        url = self._given.get(service) or first_set(environment, f"AWS_ENDPOINT_URL_{name} AWS_{name}_ENDPOINT")
        if not (url or is_ignored or self._profile.is_on("ignore_configured_endpoint_urls")):
            url = environment.get("AWS_ENDPOINT_URL") or self._profile.endpoint(service)
        url = (url if "://" in url or not url else f"https://{url}").rstrip("/")
        if url and not re.fullmatch(r"https?://([\w.-]+|\[[\w:.]+\])(:\d+)?(/[^?#\s]*)?", url):
            raise misconfigured(f"The endpoint of {service} must be a host's name or URL, with no login or query.")
        return url


def _checked(region: str) -> str:
    if not re.fullmatch(r"[\w.-]+", region, re.ASCII):
        raise misconfigured(f'"{region}" is not the name of a region, such as eu-west-1.')
    return "us-east-1" if region == "aws-global" else region


def _by_rules(service: str, region: str, parameters: Mapping[str, object]) -> Endpoint:
    from berm.store.backends.s3.rules import by_rules

    return Endpoint(*by_rules(service, region, **parameters))


def _can_lead_host(bucket: str, url: str) -> bool:
    address = urlsplit(url)
    with suppress(ValueError):
        ip_address(address.hostname or "")
        return False
    # A wildcard certificate covers one label, so a name with dots can lead only a host without TLS.
    dot = "." if address.scheme == "http" else ""
    return bool(re.fullmatch(rf"[a-z0-9][a-z0-9{dot}-]{{1,61}}[a-z0-9]", bucket))
