"""Credentials that take botocore to get: SSO, a process, a profile's role, a container's or an instance's."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from berm.diagnostics import needing_extra
from berm.net.proxies import proxy_for
from berm.store.backends.faults import failed
from berm.store.backends.s3.endpoints import Endpoints
from berm.store.backends.s3.profiles import Profile
from berm.store.backends.s3.settings import S3Settings
from berm.store.backends.s3.signing import Keys

with needing_extra("the s3 backend", "aws"):
    import botocore.session
    from botocore import exceptions
    from botocore.config import Config
    from botocore.parsers import ResponseParserError


# These would read the process's own variables, which may not be the caller's, or files that the peers never read.
_UNUSED_SOURCES = ("env", "ec2-credentials-file", "boto-config")


class Chain:
    def __init__(
        self, settings: S3Settings, profile: Profile, bundle: str, endpoints: Endpoints, environment: Mapping[str, str]
    ) -> None:
        self._session = session = botocore.session.Session()
        self._profile = profile
        self._skipped = (*_UNUSED_SOURCES, *["iam-role"] * settings.skip_metadata_api_check)
        self._is_prepared = False
        variables = {
            "profile": profile.chosen,
            "region": settings.sts_region or settings.region,
            "credentials_file": str(profile.credentials_file),
            "config_file": str(profile.config_file),
            "ca_bundle": bundle,
            "ec2_metadata_service_endpoint": settings.ec2_metadata_service_endpoint,
            "ec2_metadata_service_endpoint_mode": settings.ec2_metadata_service_endpoint_mode,
        }
        for name, value in variables.items():
            if value:
                session.set_config_variable(name, value)
        create_client = session.create_client

        def with_settings(service_name: str, **arguments: Any) -> Any:
            # SSO has a region of its own, so there the URL serves only to choose the proxy.
            url = endpoints.service(service_name).url
            if service_name == "sts":
                arguments["endpoint_url"] = url
            if settings.insecure:
                arguments["verify"] = False
            proxy = proxy_for(url, environment)
            own = Config(proxies={"http": proxy, "https": proxy} if proxy else {}, connect_timeout=15)
            return create_client(service_name, **arguments | {"config": own.merge(arguments.get("config") or own)})

        # The chain makes its own clients, and offers no other way to give them the backend's settings.
        session.create_client = with_settings

    def __call__(self) -> Keys:
        """botocore renews them when they are about to expire."""
        try:
            if not self._is_prepared:
                self._prepare()
            if credentials := self._session.get_credentials():
                frozen = credentials.get_frozen_credentials()
                return Keys(frozen.access_key, frozen.secret_key, frozen.token or "")
            reason = "no AWS credentials were found. Set AWS_PROFILE or AWS_ACCESS_KEY_ID, or log in with the AWS CLI"
        except exceptions.ClientError as cause:
            # Its message may quote the request that was signed.
            reason = f"{cause.operation_name} was answered with {cause.response.get('Error', {}).get('Code')}"
        except ResponseParserError:
            reason = "the reply is not in the form that this service uses"
        except (exceptions.BotoCoreError, ValueError, OSError, RuntimeError) as cause:
            reason = re.sub(r"//[^/\s]*@", "//", str(cause))
            if "header" in reason.lower():
                reason = "a credential or setting holds a character that cannot be sent, such as a line break"
        raise failed("sign in to", "AWS", reason)

    def _prepare(self) -> None:
        if self._profile.exists:
            # The profile may be spread over several files.
            profiles = self._session.full_config["profiles"]
            name = self._profile.chosen or "default"
            profiles[name] = profiles.get(name, {}) | {k: v for k, v in self._profile.values.items() if "\n" not in v}
        for source in self._skipped:
            self._session.get_component("credential_provider").remove(source)
        self._is_prepared = True
