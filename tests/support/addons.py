"""A cluster with its add-ons selected, for the add-on tests."""

import dataclasses

from magnum_capi.conf import Settings
from magnum_capi.manifests.addons import releases
from magnum_capi.manifests.render import Renderer
from magnum_capi.spec import addons, model
from magnum_capi.spec.names import Location

UUID = "5d12f6fd-a196-4bf0-ae4c-1f639a523a52"
NETWORK = model.NetworkSpec(
    "calico", "10.100.0.0/16", "10.254.0.0/16", "k8s.example", "public-id", "10.0.0.0/24"
)
BALANCERS = model.ServiceLoadBalancerSpec(True, None, "ROUND_ROBIN", True)
STORAGE = model.StorageSpec(("hdd", "ssd"), "ssd", None, "Retain", "Immediate", "xfs", True)


def cluster(driver="calico", minor=34, file=None, **changes):
    spec = model.ClusterSpec(
        uuid=UUID,
        name="demo",
        project_id="project",
        location=Location.usual(UUID),
        version=f"v1.{minor}.2",
        network=dataclasses.replace(NETWORK, driver=driver),
        endpoint=model.EndpointSpec(load_balancer=True, floating_ip=True),
        api_server=model.ApiServerSpec(),
        host=model.HostSpec("ubuntu"),
        service_load_balancers=BALANCERS,
        storage=STORAGE,
    )
    spec = dataclasses.replace(spec, **changes)
    settings = Settings(addons_file=file and str(file))
    return dataclasses.replace(spec, addons=addons.select(spec, settings))


def values(spec, credential_id="credential-id"):
    """Each release's inline values, by its name."""
    return {
        release["metadata"]["name"]: release["spec"].get("values", {})
        for release in releases(Renderer(spec), credential_id)
    }
