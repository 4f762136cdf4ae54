"""Serves an API on loopback: ``python -m sandbox_wsgi APPLICATION PORT [its arguments]``."""

import importlib
import sys

import werkzeug.serving
from paste import deploy

if __name__ == "__main__":
    # The services parse what is left of the command line.
    target, port = sys.argv.pop(1), int(sys.argv.pop(1))
    if target.startswith("config:"):
        application = deploy.loadapp(target)
    else:
        application = importlib.import_module(target).application
    werkzeug.serving.make_server("127.0.0.1", port, application, threaded=True).serve_forever()
