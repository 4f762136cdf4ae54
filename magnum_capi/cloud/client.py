"""Requests to OpenStack under one login, with failures turned into the driver's errors.

These are plain REST calls on a keystoneauth session. Through an SDK's connection and resource
classes, the same look-ups take five times the CPU.
"""

import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeVar
from urllib.parse import parse_qs, urlsplit

import requests
from keystoneauth1 import exceptions
from keystoneauth1.access import AccessInfo
from keystoneauth1.identity.base import BaseIdentityPlugin

from magnum_capi import logs, retries
from magnum_capi.cloud import endpoints, logins
from magnum_capi.cloud.endpoints import KEYSTONE, Service
from magnum_capi.cloud.logins import Login
from magnum_capi.conf import CONF
from magnum_capi.errors import DriverError, InvalidInput, Misconfigured, Unavailable
from magnum_capi.objects.raw import error_message
from magnum_capi.retries import Transient

LOG = logs.logger(__name__)

T = TypeVar("T")
Record = dict[str, Any]
Query = Mapping[str, str | list[str]]

_MAX_PAGES = 200
_MAX_ANSWER_LENGTH = 300


class ExpectedStatus(Exception):
    """A status that the caller asked to handle itself. Its text is the service's own."""

    def __init__(self, status: int, answer: str) -> None:
        super().__init__(answer)
        self.status = status


def retried(action: Callable[[], T]) -> T:
    return retries.retried(action, within=CONF.magnum_capi.cloud_timeout)


class Client:
    def __init__(self, login: Login) -> None:
        self.login = login
        self._transport = logins.transport()
        self._roots: dict[Service, str | None] = {}

    def token(self) -> AccessInfo:
        """Who is logged in, with which roles and which catalog."""
        return retried(self._log_in)

    def has(self, service: Service) -> bool:
        return self._root(service) is not None

    def offers(self, service: Service) -> bool:
        """Whether clusters can use it too. CAPO and the add-ons take only public endpoints."""
        catalog = self.token().service_catalog
        return bool(endpoints.find(catalog, service, self.login.region, public=True))

    def request(
        self,
        service: Service,
        method: str,
        path: str,
        *,
        query: Query | None = None,
        body: Record | None = None,
        expect: Collection[int] = (),
        idempotent: bool = True,
    ) -> Record:
        """The answer's JSON. A status in ``expect`` raises ``ExpectedStatus``."""
        url = self._url(service, path)

        def attempt() -> Record:
            response = self._checked(service, self._send(service, method, url, query, body), expect)
            document = {} if method == "DELETE" else _json(response)
            if not isinstance(document, dict):
                raise Transient(f"{service.name} answered with something other than JSON.")
            return document

        return retried(attempt) if idempotent else attempt()

    def text(
        self,
        service: Service,
        method: str,
        path: str,
        query: Query | None = None,
        body: Record | None = None,
    ) -> str | None:
        """At most a mebibyte of an answer that tenants control. None: not found."""
        url = self._url(service, path)

        def attempt() -> str:
            with self._send(service, method, url, query, body, stream=True) as response:
                start = self._checked(service, response, {404}).iter_content(1024)
                try:
                    return b"".join(itertools.islice(start, 1024)).decode("latin-1")
                except requests.RequestException as error:
                    raise Transient(f"{service.name} broke off its answer.", str(error)) from None

        with suppress(ExpectedStatus):
            return retried(attempt)
        return None

    def list(
        self,
        service: Service,
        path: str,
        key: str,
        query: Query | None = None,
        *,
        expect: Collection[int] = (),
    ) -> list[Record]:
        """The records under ``key``, from every page."""
        records: list[Record] = []
        for _ in range(_MAX_PAGES):
            page = self.request(service, "GET", path, query=query, expect=expect)
            if not isinstance(page.get(key), list):
                raise Unavailable(f"{service.name} answered without a list of {key}.")
            records += page[key]
            if not page[key] or not (marker := _next_marker(page)):
                return records
            query = {**(query or {}), "marker": marker}
        raise Unavailable(f"{service.name} lists more than {_MAX_PAGES} pages of {key}.")

    def find(self, service: Service, path: str, absent: int = 404) -> Record | None:
        with suppress(ExpectedStatus):
            return self.request(service, "GET", path, expect={absent})
        return None

    def delete(
        self, service: Service, path: str, query: Query | None = None, expect: Collection[int] = ()
    ) -> str | None:
        """Not found is done. Gives the service's words for a status in ``expect``."""
        try:
            self.request(service, "DELETE", path, query=query, expect={404, *expect})
        except ExpectedStatus as answer:
            return None if answer.status == 404 else str(answer)
        return None

    @functools.cached_property
    def _plugin(self) -> BaseIdentityPlugin:
        return self.login.plugin()

    def _log_in(self) -> AccessInfo:
        with self._translated(KEYSTONE):
            return self._plugin.get_access(self._transport.session)

    def _root(self, service: Service) -> str | None:
        if service == KEYSTONE:
            return KEYSTONE.root(self._transport.keystone_url)
        if service not in self._roots:
            catalog = self.token().service_catalog
            self._roots[service] = endpoints.find(catalog, service, self.login.region)
        return self._roots[service]

    def _url(self, service: Service, path: str) -> str:
        if (root := self._root(service)) is None:
            raise Misconfigured(f"The cloud's catalog has no endpoint for {service.name}.")
        return root + path

    def _checked(
        self, service: Service, response: requests.Response, expect: Collection[int]
    ) -> requests.Response:
        if response.status_code >= 400:
            raise self._failure(service, response, expect)
        return response

    def _send(
        self,
        service: Service,
        method: str,
        url: str,
        query: Query | None,
        body: Record | None,
        stream: bool = False,
    ) -> requests.Response:
        self._log_in()
        with self._translated(service):
            response = self._transport.session.request(
                url,
                method,
                auth=self._plugin,
                params=query,
                json=body,
                headers={"Accept": "application/json"},
                microversion=service.microversion,
                microversion_service_type=service.type,
                timeout=service.timeout or CONF.magnum_capi.cloud_timeout,
                raise_exc=False,
                stream=stream,
                log=False,  # keystoneauth would log a new credential's secret
            )
        LOG.debug("%s %s: %s", method, response.url, response.status_code)
        return response

    @contextmanager
    def _translated(self, service: Service) -> Iterator[None]:
        try:
            yield
        except exceptions.HttpError as error:
            # Only a login raises this, which keystoneauth repeats by itself after a 401.
            raise self._login_failure(error) from None
        except exceptions.SSLError as error:
            text = f"Magnum has no trusted TLS connection to {service.name}."
            raise Unavailable(text, f"{text} See [keystone_auth] cafile. {error}") from None
        except exceptions.ConnectTimeout as error:
            raise Transient(f"{service.name} did not answer in time.", str(error)) from None
        except (exceptions.ClientException, requests.JSONDecodeError) as error:
            raise Transient(f"{service.name} cannot be reached.", str(error)) from None

    def _login_failure(self, error: exceptions.HttpError) -> DriverError:
        response = error.response
        if response is None:
            return Transient("Keystone cannot be reached.", str(error))
        answer = _answer(KEYSTONE, response)
        if response.status_code in (401, 404) and _is_json(response):
            return self.login.rejected(answer)
        return _transient(answer, response) or Unavailable(answer)

    def _failure(
        self, service: Service, response: requests.Response, expect: Collection[int]
    ) -> Exception:
        status, answer = response.status_code, _answer(service, response)
        if service == KEYSTONE and status == 404 and not _is_json(response):
            # A proxy's 404 does not show that a credential is gone.
            return Transient(answer)
        if status in expect:
            return ExpectedStatus(status, answer)
        if status == 403:
            return self.login.forbidden(answer)
        if status == 400:
            return InvalidInput(answer)
        detail = f"{answer} ({response.request.method} {response.url})"
        return _transient(answer, response, detail) or Unavailable(answer, detail)


def _transient(answer: str, response: requests.Response, detail: str = "") -> Transient | None:
    if response.status_code in (408, 409, 429) or response.status_code >= 500:
        return Transient(answer, detail, response.headers.get("Retry-After", ""))
    return None


def _is_json(response: requests.Response) -> bool:
    return "json" in response.headers.get("Content-Type", "")


def _answer(service: Service, response: requests.Response) -> str:
    """The service's own words, on one line."""
    words = error_message(_json(response)) or response.reason or ""
    words = " ".join(words.split())[:_MAX_ANSWER_LENGTH]
    return f"{service.name} answered {response.status_code}: {words}"


def _json(response: requests.Response) -> Any:
    with suppress(ValueError):
        return response.json()


def _next_marker(page: Record) -> str | None:
    """Only the marker is taken from a link: behind a proxy, its host is often wrong."""
    links = [link for key in page if key.endswith("_links") for link in page[key] or ()]
    url = page.get("next") or next((link["href"] for link in links if link["rel"] == "next"), "")
    markers = parse_qs(urlsplit(str(url)).query).get("marker")
    return markers[0] if markers else None
