"""One loopback server that stands for the workload API of every copied cluster."""

import datetime
import threading

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from magnum_capi.sandbox.controllers import pki
from magnum_capi.sandbox.controllers.workload_api import WorkloadApi
from magnum_capi.sandbox.loopback import HOST
from tests.support.fake_api import encoded, kubeconfig

STATUS_PATH = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status"


class Workloads:
    def __init__(self):
        self.hanging = set()
        self._never = threading.Event()
        self._authority = pki.authority()
        self._user = _rsa_user(self._authority)
        self._api = WorkloadApi()
        self._api.certify(self._authority)
        self._api.fault = None
        self._url = f"https://{HOST}:{self._api.listen()}"

    def add(self, cluster, status):
        """Serves this status, always as just written. Returns the cluster's kubeconfig."""
        body = "".join(line for line in status.splitlines(True) if not line.startswith("time:"))

        def config_map():
            if cluster in self.hanging:
                self._never.wait(60)
            now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%d %H:%M:%S.%f000 +0000 UTC")
            return {"kind": "ConfigMap", "data": {"status": f"time: {now}\n{body}"}}

        self._api.objects[f"/{cluster}{STATUS_PATH}"] = config_map
        server = f"{self._url}/{cluster}"
        ca = encoded(self._authority.certificate)
        config = kubeconfig({"server": server, "certificate-authority-data": ca}, self._user)
        return yaml.safe_dump(config)


def _rsa_user(authority):
    """Cluster API gives kubeconfigs an RSA key, which costs more to load and to sign with."""
    key = rsa.generate_private_key(65537, 2048)
    model = x509.load_pem_x509_certificate(pki.admin(authority).certificate)
    certificate = x509.CertificateBuilder(
        model.issuer,
        model.subject,
        key.public_key(),
        model.serial_number,
        model.not_valid_before_utc,
        model.not_valid_after_utc,
        list(model.extensions),
    ).sign(serialization.load_pem_private_key(authority.key, None), hashes.SHA256())
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return {
        "client-certificate-data": encoded(certificate.public_bytes(pki.PEM)),
        "client-key-data": encoded(key.private_bytes(pki.PEM, form, serialization.NoEncryption())),
    }
