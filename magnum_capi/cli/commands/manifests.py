"""magnum-capi manifests: all that the driver needs on the management cluster, for kubectl apply."""

import argparse

from magnum_capi.cli import config, shipped
from magnum_capi.cli.checks import options
from magnum_capi.errors import InvalidInput


def add_arguments(parser: argparse.ArgumentParser) -> None:
    config.add_argument(parser, "adds the rights of the optional features that it turns on")
    parser.add_argument("--adoption", action="store_true", help="only the role that adopt needs")
    parser.epilog = "Exit codes: 0 done, 1 an option is wrong, 2 bad input. Nothing is changed."


def run(args: argparse.Namespace) -> int:
    if args.adoption:
        print(shipped.text("adoption.yaml"), end="")
        return 0
    settings = config.load(args.config_file)
    provider = options.pool_provider(settings)
    if settings.machine_pool_template and not provider:
        raise InvalidInput("machine_pool_template cannot be rendered. Run magnum-capi check.")
    print("---\n".join(shipped.text(file, provider) for file in shipped.needed(settings)), end="")
    return 0
