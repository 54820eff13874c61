"""Who we are in a cloud. Log-in is keystoneauth's, so every auth type that users have works."""

import asyncio
import logging
import os
import ssl
import warnings
from pathlib import Path
from typing import Any, Protocol

from stoker.base.clock import Clock
from stoker.base.errors import BadInput
from stoker.base.values import Json
from stoker.cloud.errors import NeedsCredentials, NotDelivered, Unreachable
from stoker.cloud.service import KEYSTONE, Service

# Nova passes our token on to Cinder and Neutron, so it must outlive the work that it starts.
RENEW_AHEAD = 600
LOG_IN_TIMEOUT = 20
LOG_IN_TRIES = 9  # About half a minute.


class Identity(Protocol):
    """A user in a project of a region: where the services are, and a token for them."""

    label: str
    project_id: str
    project_name: str
    region: str
    tls: ssl.SSLContext | bool
    user_id: str
    user_name: str
    catalog_types: list[str]  # The types of all the services in the region.

    def endpoint(self, service: Service) -> str | None: ...

    def proxy(self, url: str) -> str | None: ...

    async def token(self, rejected: str | None = None) -> str:
        """A valid token other than the rejected one."""


class CannotLogIn(BadInput):
    pass


class NoCloudChosen(CannotLogIn):
    def __init__(self) -> None:
        super().__init__(
            "no cloud is chosen: pass --os-cloud NAME (from clouds.yaml), or set OS_CLOUD or the "
            "OS_* variables of an openrc file"
        )


class KeystoneIdentity:
    """An identity from `clouds.yaml` or the `OS_*` variables."""

    def __init__(self, cloud_name: str | None, clock: Clock, admin_of: str | None = None) -> None:
        """For an admin's cloud, `admin_of` is the region, and `OS_PASSWORD` does not apply."""
        if not cloud_name and not {"OS_AUTH_URL", "OS_CLOUD"} & os.environ.keys():
            raise NoCloudChosen
        self.label = cloud_name or os.environ.get("OS_CLOUD") or os.environ["OS_AUTH_URL"]
        self._clock = clock
        self._lock = asyncio.Lock()
        self._token = ""
        self._renew_at = 0.0
        self.project_id = self.project_name = self.region = self.user_id = self.user_name = ""
        self.catalog_types: list[str] = []
        self._catalog: Any = None
        self._urls: dict[Service, str | None] = {}
        self._proxies: dict[str, str | None] = {}
        # Imported here because they take most of a second.
        import openstack.config
        from keystoneauth1.session import Session

        for library in ("keystoneauth", "openstack"):
            logging.getLogger(library).addHandler(logging.NullHandler())
        try:
            loader = openstack.config.OpenStackConfig()
            # As with the `openstack` command, these two variables add to a named cloud.
            more: Json = {"region_name": admin_of or os.environ.get("OS_REGION_NAME")}
            listed = loader.cloud_config["clouds"].get(self.label, {}).get("auth", {})
            if admin_of is None and "username" in listed and "password" not in listed:
                more["password"] = os.environ.get("OS_PASSWORD")
            self._config: Any = loader.get_one(cloud_name, **more)
            verify, cert = self._config.get_requests_verify_args()
            if not verify:  # The user has said so, and needs no reminder in mid-progress.
                warnings.filterwarnings("ignore", "Unverified HTTPS request")
            self.tls: ssl.SSLContext | bool = _tls_context(verify, cert)
            self._auth: Any = self._config.get_auth()
        except Exception as error:  # The loader lets YAML, OS and plug-in errors through.
            raise CannotLogIn(
                f"cannot use the settings of cloud {self.label!r}: {error}"
            ) from error
        self._session = Session(self._auth, verify=verify, cert=cert, timeout=LOG_IN_TIMEOUT)

    async def log_in(self) -> None:
        """Get the first token, waiting out a brief failure of Keystone but not an outage."""
        for tries in range(1, LOG_IN_TRIES + 1):
            try:
                await self.token()
                return
            except (NeedsCredentials, NotDelivered) as error:
                hopeless = isinstance(error, NeedsCredentials | Unreachable)
                if hopeless or tries == LOG_IN_TRIES:
                    raise CannotLogIn(f"cannot log in to cloud {self.label!r}: {error}") from error
            await asyncio.sleep(self._clock.backoff(tries, first=0.25, most=8))

    def endpoint(self, service: Service) -> str | None:
        if service not in self._urls:
            self._urls[service] = self._find_endpoint(service)
        return self._urls[service]

    def _find_endpoint(self, service: Service) -> str | None:
        sort = service.catalog_type
        listed = self._endpoints(sort, self.region)
        url: str | None = self._config.get_endpoint(sort) or (
            listed[0].catalog_url if listed else None
        )
        if not url and service is KEYSTONE:
            url = self._config.auth.get("auth_url")
        return url and url.replace("%(project_id)s", self.project_id)

    def _endpoints(self, catalog_type: str | None, region: str | None) -> list[Any]:
        interface = self._config.get_interface(catalog_type) or "public"
        return list(
            self._catalog.get_endpoint_data_list(
                service_type=catalog_type, interface=interface, region_name=region or None
            )
        )

    def proxy(self, url: str) -> str | None:
        if url not in self._proxies:
            self._proxies[url] = _proxy_for(url)
        return self._proxies[url]

    async def token(self, rejected: str | None = None) -> str:
        async with self._lock:
            if self._token == rejected or self._clock.now() >= self._renew_at:
                await asyncio.to_thread(self._renew)
            return self._token

    def _renew(self) -> None:
        from keystoneauth1 import exceptions

        try:
            self._auth.invalidate()
            access = self._auth.get_access(self._session)
        except exceptions.HttpError as error:
            # A deleted application credential is a 404, which a gateway can also send.
            content_type = getattr(error.response, "headers", {}).get("Content-Type", "")
            if error.http_status in (400, 401, 403, 404) and "json" in content_type:
                message = f"Keystone refused the credentials: {error.message}"
                raise NeedsCredentials(message) from error
            raise NotDelivered(f"Keystone answered {error.http_status}") from error
        except (exceptions.ConnectionError, exceptions.DiscoveryFailure) as error:
            if isinstance(cause := error.__context__, exceptions.HttpError):
                raise NotDelivered(f"Keystone answered {cause.http_status}") from error
            why = "its certificate is not trusted" if "CERTIFICATE" in str(error) else "no answer"
            where = self._config.auth.get("auth_url")
            raise Unreachable(f"cannot reach Keystone at {where}: {why}") from error
        except Exception as error:  # Plug-ins raise all sorts for a setting that is missing.
            raise NeedsCredentials(f"these settings give no Keystone token: {error}") from error
        if not access.project_id:
            raise NeedsCredentials("the token is not scoped to a project: set project_name")
        if self.project_id not in ("", access.project_id):
            raise NeedsCredentials("the credentials now lead to another project")
        # Each token brings the catalog, so a long-lived process follows an endpoint that moves.
        self._catalog, self._urls = access.service_catalog, {}
        if not self.project_id:
            self._choose_region()
            self.project_id, self.project_name = access.project_id, access.project_name
            self.user_id, self.user_name = access.user_id, access.username
        life = (access.expires - access.issued).total_seconds()
        self._token = access.auth_token
        self._renew_at = renewal_time(self._clock.now(), life)

    def _choose_region(self) -> None:
        # With no region chosen, it is the first that has Nova, or else the first of any service.
        listed = [*self._endpoints("compute", None), *self._endpoints(None, None)]
        self.region = (
            self._config.get_region_name() or (listed[0].region_name if listed else "") or ""
        )
        deployed = self._catalog.get_endpoints_data(region_name=self.region or None)
        self.catalog_types = sorted(kind for kind, endpoints in deployed.items() if endpoints)
        has_override = any(key.endswith("_endpoint_override") for key in self._config.config)
        if not ({*self.catalog_types} - {KEYSTONE.catalog_type} or has_override):
            raise NeedsCredentials(f"the catalog lists no service in region {self.region!r}")


def renewal_time(now: float, token_life: float) -> float:
    return now + max(token_life - RENEW_AHEAD, token_life / 2)


# These two read the environment as `requests` does, so that what works for Keystone works for all.


def _proxy_for(url: str) -> str | None:
    from requests.utils import get_environ_proxies, select_proxy

    proxy = select_proxy(url, get_environ_proxies(url))
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy or None


def _tls_context(verify: bool | str | None, cert: str | tuple[str, str] | None) -> ssl.SSLContext:
    from requests.utils import DEFAULT_CA_BUNDLE_PATH

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if verify:
        usual = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
        trusted = Path(verify if isinstance(verify, str) else usual or DEFAULT_CA_BUNDLE_PATH)
        trusted.stat()  # The error that `ssl` raises would not name the file.
        context.load_verify_locations(**{"capath" if trusted.is_dir() else "cafile": str(trusted)})
    else:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if files := (cert,) if isinstance(cert, str) else cert:
        for file in files:
            Path(file).stat()
        context.load_cert_chain(*files)
    return context
