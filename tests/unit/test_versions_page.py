"""The manual and ``magnum-capi check`` ask for the same releases."""

from magnum_capi.cli.checks.api import CLUSTER_API, FLUX
from tests.support import guide


def test_both_pass_over_the_flux_releases_that_fill_etcd_or_leak():
    page = (guide.ROOT / "docs/operators/install.rst").read_text()
    sound = "2.7.5, or 2.8.8 or later"
    assert f"\nFlux {sound}\n" in page
    assert sound in FLUX


def test_both_pass_over_the_cluster_api_releases_that_cannot_build_every_version():
    page = (guide.ROOT / "docs/operators/install.rst").read_text()
    sound = "1.12.8, or 1.13.2 or later"
    assert f"\nCluster API {sound}\n" in page
    assert sound in CLUSTER_API
