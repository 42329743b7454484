"""How S3 is reached. botocore reads the AWS settings, for the store as for inputs and outputs."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

from dist_smmcl.errors import InputError
from dist_smmcl.importing import IMPORTING

_LEASE = timedelta(minutes=10)
"""botocore renews credentials that have less than this left."""


@dataclass(frozen=True, eq=False)
class Profile:
    """What the environment and the AWS config files say. There is a new one whenever the variables change."""

    session: Any
    region: str
    endpoint: str | None
    """None for Amazon's own."""

    def credentials(self) -> dict[str, Any]:
        """Return keys that are valid now, in the form of obstore's credential providers."""
        if (found := self.session.get_credentials()) is None:
            raise PermissionError("no AWS credentials were found. Set AWS_PROFILE, or the variables for the keys")
        keys = found.get_frozen_credentials()
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": datetime.now(UTC) + _LEASE,
        }

    def obstore_options(self) -> dict[str, Any]:
        config, client = {"region": self.region}, dict[str, Any]()
        if self.endpoint:
            config["endpoint"], client["allow_http"] = self.endpoint, self.endpoint.startswith("http://")
        if bundle := self.session.get_config_variable("ca_bundle"):
            client["root_certificate"] = Path(bundle).read_bytes()
        return {"config": config, "client_options": client, "credential_provider": self.credentials}


def current_profile() -> Profile:
    return _profile(tuple((name, os.environ[name]) for name in os.environ if name.startswith("AWS_")))


@lru_cache(1)
def _profile(variables: tuple[tuple[str, str], ...]) -> Profile:
    with IMPORTING:
        from botocore import UNSIGNED
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session

    session = Session()
    try:
        # The AWS command line and the other SDKs read AWS_REGION, but botocore only AWS_DEFAULT_REGION.
        region = dict(variables).get("AWS_REGION") or session.get_config_variable("region") or "us-east-1"
        configs = (Config(signature_version=UNSIGNED, ignore_configured_endpoint_urls=flag) for flag in (None, True))
        endpoint, amazons = (session.create_client("s3", region, config=each).meta.endpoint_url for each in configs)
    except (BotoCoreError, ValueError) as error:
        raise InputError(f"the AWS settings cannot be used: {error}. Check AWS_PROFILE and ~/.aws/config.") from None
    return Profile(session, region, None if endpoint == amazons else endpoint)
