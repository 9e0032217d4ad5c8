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

# By the start of a region's name: the partition's domain, and its domain for IPv6.
_DOMAINS = {
    "cn-": ("amazonaws.com.cn", "api.amazonwebservices.com.cn"),
    "eusc-": ("amazonaws.eu", "api.amazonwebservices.eu"),
    "us-iso-": ("c2s.ic.gov", "api.aws.ic.gov"),
    "us-isob-": ("sc2s.sgov.gov", "api.aws.scloud"),
    "eu-isoe-": ("cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"),
    "us-isof-": ("csp.hci.ic.gov", "api.aws.hci.ic.gov"),
    "": ("amazonaws.com", "api.aws"),
}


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
        self._fips = "-fips" if (profile.is_on("use_fips_endpoint") if fips is None else fips) else ""
        self._dualstack = profile.is_on("use_dualstack_endpoint") if dualstack is None else dualstack

    def service(self, name: str) -> Endpoint:
        region = (name == "sts" and self._settings.sts_region) or self._settings.region
        region = "us-east-1" if region == "aws-global" else region
        if custom := self._custom(name):
            return Endpoint(custom, name, region)
        # In GovCloud, these have one endpoint, which is the FIPS one.
        is_always_fips = name in ("sts", "dynamodb") and region.startswith("us-gov-") and not self._dualstack
        label = name if is_always_fips else name + self._fips
        return Endpoint(f"https://{label}.{region}.{_domains(region)[self._dualstack]}", name, region)

    def bucket(self, name: str) -> Endpoint:
        settings, custom = self._settings, self._custom("s3")
        label, service, region = "s3", "s3", "us-east-1" if settings.region == "aws-global" else settings.region
        zone = ""
        if name.startswith("arn:"):
            point = re.fullmatch(r"arn:[\w-]+:s3:([\w-]+):(\d+):accesspoint[/:]([a-z0-9-]+)", name)
            if not point:
                raise misconfigured('"bucket" takes a name, or the ARN or alias of an access point in one region.')
            label, region, name = "s3-accesspoint", point[1], f"{point[3]}-{point[2]}"
        elif name.endswith("--x-s3"):
            label, service, zone = "s3express", "s3express", f"-{name.removesuffix('--x-s3').rpartition('--')[2]}"
        host = f"{label}{self._fips}{zone}{'.dualstack' * self._dualstack}.{region}.{_domains(region)[0]}"
        url = custom or f"https://{host}"
        wants_path = label == "s3" and (settings.use_path_style or settings.force_path_style)
        if wants_path or not _can_lead_host(name, url):
            return Endpoint(f"{url}/{quote(name, safe='')}", service, region)
        return Endpoint(url.replace("://", f"://{name}.", 1), service, region)

    def _custom(self, service: str) -> str:
        name, environment = service.upper(), self._environment
        is_ignored = environment.get("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "").lower() == "true"
        url = self._given.get(service) or first_set(environment, f"AWS_ENDPOINT_URL_{name} AWS_{name}_ENDPOINT")
        if not (url or is_ignored or self._profile.is_on("ignore_configured_endpoint_urls")):
            url = environment.get("AWS_ENDPOINT_URL") or self._profile.endpoint(service)
        url = (url if "://" in url or not url else f"https://{url}").rstrip("/")
        if url and not re.fullmatch(r"https?://([\w.-]+|\[[\w:.]+\])(:\d+)?(/[^?#\s]*)?", url):
            raise misconfigured(f"The endpoint of {service} must be a host's name or URL, with no login or query.")
        return url


def _domains(region: str) -> tuple[str, str]:
    if not re.fullmatch(r"[A-Za-z0-9-]+", region):
        raise misconfigured(f'"{region}" is not the name of a region, such as eu-west-1.')
    return next(domains for start, domains in _DOMAINS.items() if region.startswith(start))


def _can_lead_host(bucket: str, url: str) -> bool:
    address = urlsplit(url)
    with suppress(ValueError):
        ip_address(address.hostname or "")
        return False
    # A wildcard certificate covers one label, so a name with dots can lead only a host without TLS.
    dot = "." if address.scheme == "http" else ""
    return bool(re.fullmatch(rf"[a-z0-9][a-z0-9{dot}-]{{1,61}}[a-z0-9]", bucket))
