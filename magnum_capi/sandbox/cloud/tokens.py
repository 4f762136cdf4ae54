"""Asks the real Keystone who holds a token."""

import time

import requests

from magnum_capi.sandbox.cloud.api import ApiError, Caller

_CACHE_SECONDS = 5
_UNAUTHORIZED = "The request you have made requires authentication."


class Tokens:
    def __init__(self, keystone_url: str) -> None:
        self._url = keystone_url.rstrip("/").removesuffix("/v3") + "/v3/auth/tokens?nocatalog"
        self._known: dict[str, Caller] = {}
        self._known_since = time.monotonic()

    def holder(self, token: str) -> Caller:
        if time.monotonic() - self._known_since > _CACHE_SECONDS:
            self._known, self._known_since = {}, time.monotonic()
        caller = self._known.get(token) or self._validate(token)
        self._known[token] = caller
        return caller

    def _validate(self, token: str) -> Caller:
        if not token:
            raise ApiError(401, _UNAUTHORIZED)
        with requests.Session() as session:
            session.trust_env = False
            headers = {"X-Auth-Token": token, "X-Subject-Token": token}
            try:
                response = session.get(self._url, headers=headers, timeout=60)
            except requests.RequestException as error:
                raise ApiError(503, "Keystone is unreachable.") from error
        if response.status_code >= 500:
            raise ApiError(503, "Keystone could not validate the token.")
        if not response.ok or "project" not in (details := response.json()["token"]):
            raise ApiError(401, _UNAUTHORIZED)
        roles = frozenset(role["name"] for role in details["roles"])
        return Caller(details["user"]["id"], details["project"]["id"], roles)
