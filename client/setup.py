"""Packages magnum_capi.osc alone, for tenants: pip install ./client

The driver has the same commands under the same names, so where both are installed, the client sees
each command once.
"""

import configparser

from setuptools import setup

GROUP = "openstack.container_infra.v1"
driver = configparser.ConfigParser()
with open("../setup.cfg", encoding="utf-8") as file:
    driver.read_file(file)

setup(
    name="magnum-capi-client",
    version=driver["metadata"]["version"],
    description="Commands for the openstack client, for clusters of the Magnum driver magnum-capi",
    license=driver["metadata"]["license"],
    python_requires=">=3.10",
    install_requires=["osc-lib", "python-magnumclient", "python-openstackclient"],
    packages=["magnum_capi.osc"],
    package_dir={"magnum_capi.osc": "../magnum_capi/osc"},
    entry_points={GROUP: driver["options.entry_points"][GROUP].strip().splitlines()},
)
