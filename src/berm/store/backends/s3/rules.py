"""AWS's own rules for endpoints, which botocore carries: for other partitions, FIPS, IPv6 and special buckets."""

from __future__ import annotations

from berm.diagnostics import needing_extra
from berm.store.backends.faults import misconfigured

with needing_extra("the s3 backend", "aws"):
    from botocore.endpoint_provider import EndpointProvider
    from botocore.exceptions import BotoCoreError
    from botocore.loaders import Loader


def by_rules(service: str, region: str, **parameters: object) -> tuple[str, str, str]:
    """The URL, and the service and region that requests are signed for."""
    loader = Loader()
    rules = EndpointProvider(loader.load_service_model(service, "endpoint-rule-set-1"), loader.load_data("partitions"))
    try:
        found = rules.resolve_endpoint(Region=region, **parameters)
    except BotoCoreError as cause:
        raise misconfigured(f"AWS has no {service} endpoint for these settings: {cause}") from None
    for scheme in found.properties.get("authSchemes") or [{"name": "sigv4"}]:
        if scheme["name"] == "sigv4":
            return found.url.rstrip("/"), scheme.get("signingName", service), scheme.get("signingRegion", region)
    raise misconfigured('"bucket" needs a signature for several regions, which Berm cannot make. Name one bucket.')
