"""The simulated cloud as one WSGI application."""

import threading
from collections.abc import Callable
from functools import wraps

from flask import Flask, g, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from magnum_capi.sandbox.cloud import cinder, glance, swift
from magnum_capi.sandbox.cloud.api import ApiError, Record
from magnum_capi.sandbox.cloud.faults import Faults
from magnum_capi.sandbox.cloud.neutron import Neutron
from magnum_capi.sandbox.cloud.nova import Nova
from magnum_capi.sandbox.cloud.octavia import Octavia
from magnum_capi.sandbox.cloud.quotas import Quotas
from magnum_capi.sandbox.cloud.tokens import Tokens

_FAULT_NAMES = {
    400: "badRequest",
    403: "forbidden",
    404: "itemNotFound",
    409: "conflictingRequest",
    413: "overLimit",
    429: "overLimit",
}

View = Callable[..., ResponseReturnValue]


def make_app(keystone_url: str) -> Flask:
    tokens, faults, quotas, neutron = Tokens(keystone_url), Faults(), Quotas(), Neutron()
    nova, octavia = Nova(quotas), Octavia(neutron)
    state_lock = threading.Lock()

    def authenticated(view: View) -> View:
        @wraps(view)
        def serve(**arguments: str) -> ResponseReturnValue:
            g.caller = tokens.holder(request.headers.get("X-Auth-Token", ""))
            fault = faults.meet(g.caller.project_id)
            if not fault.after:
                fault.strike()
            with state_lock:
                neutron.furnish(g.caller.project_id)
                octavia.catch_up()
                response = app.make_response(view(**arguments))
            if fault.after:
                fault.strike()
            return response

        return serve

    app = Flask(__name__, static_folder=None)
    app.url_map.strict_slashes = False
    for service in nova, glance, neutron, cinder, octavia, swift, quotas:
        app.register_blueprint(service.blueprint())
    for name, view in app.view_functions.items():
        if not name.endswith(("._versions", "._version")):
            app.view_functions[name] = authenticated(view)  # type: ignore[arg-type]
    app.register_blueprint(faults.blueprint())
    app.register_error_handler(ApiError, _render_error)
    app.register_error_handler(HTTPException, _render_routing_error)
    return app


def _render_error(error: ApiError) -> ResponseReturnValue:
    return _error_body(error.status, error.message), error.status, error.headers


def _render_routing_error(error: HTTPException) -> ResponseReturnValue:
    return _render_error(ApiError(error.code or 500, error.name))


def _error_body(status: int, message: str) -> Record:
    """Each service wraps an error in its own way."""
    if status == 401:
        return {"error": {"code": status, "title": "Unauthorized", "message": message}}
    match request.path.split("/")[1]:
        case "network":
            return {"NeutronError": {"type": "NeutronException", "message": message, "detail": ""}}
        case "load-balancer":
            blame = "Client" if status < 500 else "Server"
            return {"faultcode": blame, "faultstring": message, "debuginfo": None}
        case "image":
            return {"code": str(status), "message": message}
        case _:
            return {_FAULT_NAMES.get(status, "computeFault"): {"code": status, "message": message}}
