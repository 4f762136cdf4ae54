from setuptools import find_packages, setup

# templates/ and etc/ stay at the top of the tree and are installed inside the package.
DATA = {"magnum_capi.templates": "templates", "magnum_capi.etc": "etc"}

setup(
    packages=[*find_packages(include=["magnum_capi*"]), *DATA],
    package_dir={"magnum_capi": "magnum_capi", **DATA},
    package_data={
        "": ["*.j2", "*.sh", "addons/*.j2", "node/*", "*.yaml", "*.sample", "py.typed"],
        "magnum_capi.etc": ["*.json", "*.service", "*.timer"],
        "magnum_capi.sandbox.guests": ["root/**/*"],
    },
)
