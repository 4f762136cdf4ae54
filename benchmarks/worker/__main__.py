"""Answers one JSON call a line: ``python -m benchmarks.worker DRIVER CONFIG...``."""

import json
import os
import sys
import traceback

import magnum.cmd  # Picks threads or eventlet, as in Magnum's own commands.
import magnum.common.service


def main(driver, *config_files):
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    options = [f"--config-file={path}" for path in config_files]
    magnum.common.service.prepare_service(["magnum", *options])
    # Only now, because some of Magnum's modules read the configuration as they are imported.
    from benchmarks.worker.jobs import Jobs

    jobs = Jobs(driver)
    for line in sys.stdin:
        method, arguments = json.loads(line)
        try:
            answer = {"result": getattr(jobs, method)(*arguments)}
        except Exception:
            answer = {"error": traceback.format_exc()}
        print(json.dumps(answer), file=answers)
    os._exit(0)


main(*sys.argv[1:])
