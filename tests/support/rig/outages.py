"""Failing answers of the management cluster and the cloud, which the driver's own code reads."""

import contextlib
import json
import re

import pytest
import requests
from keystoneauth1 import exceptions

from magnum_capi.cloud import logins
from magnum_capi.cloud.client import Client
from magnum_capi.cloud.endpoints import KEYSTONE
from magnum_capi.kube import failures
from magnum_capi.kube.store import Store
from magnum_capi.kube.transport import Transport
from tests.support.front import DOWN, MESSAGE, SLOW

ADDRESS = "management.invalid:6443"
_BODY = json.dumps({"message": MESSAGE, "error": {"message": MESSAGE}}).encode()


@contextlib.contextmanager
def api_failing(answer, match=""):
    """``answer`` is a status, DOWN or SLOW. Yields the requests that meet it, as "GET /path"."""
    struck, send = [], Transport.send

    def failing(call, method, *details, **options):
        if not re.search(match, line := f"{method} {call.path}"):
            return send(call, method, *details, **options)
        struck.append(line)
        if answer in (DOWN, SLOW):
            raise failures.unreachable(call, f"{ADDRESS} is {answer}")
        raise failures.error_for(call, answer, _BODY)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Transport, "send", staticmethod(failing))
        patch.setattr(Store, "get", lambda store, namespace: None)  # The watches break too.
        yield struck


@contextlib.contextmanager
def cloud_failing(answer, match):
    """As ``api_failing``, for lines such as "Nova GET /path". A login is "Keystone POST /auth"."""
    struck, request, token = [], Client.request, Client.token

    def meets(client, service, line):
        if not re.search(match, line := f"{service.name} {line}"):
            return False
        struck.append(line)
        if answer in (DOWN, SLOW):
            with client._translated(service):
                raise exceptions.ConnectFailure if answer == DOWN else exceptions.ConnectTimeout
        return True

    def failing_request(client, service, method, path, *, expect=(), **options):
        if meets(client, service, f"{method} {path}"):
            raise client._failure(service, _response(answer), expect)
        return request(client, service, method, path, expect=expect, **options)

    def failing_token(client):
        # A request's own token needs no login.
        if isinstance(client.login, logins.ClusterLogin) and meets(client, KEYSTONE, "POST /auth"):
            with client._translated(KEYSTONE):
                raise exceptions.from_response(_response(answer), "POST", "/auth")
        return token(client)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Client, "request", failing_request)
        patch.setattr(Client, "token", failing_token)
        yield struck


def _response(status):
    response = requests.Response()
    response.status_code, response._content = status, _BODY
    response.headers["Content-Type"] = "application/json"
    response.request = requests.PreparedRequest()
    return response
