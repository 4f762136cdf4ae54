"""The cloud Secret: one credential, in the forms that CAPO and the add-ons read."""

import base64
import re
from collections.abc import Mapping

import yaml

from magnum_capi.addons.cloud import CINDER_VALUES, CLOUD_CONFIG_VALUES
from magnum_capi.errors import CredentialRejected
from magnum_capi.kinds import Object
from magnum_capi.manifests.render import BareRenderer, annotated, movable
from magnum_capi.spec import annotations, names
from magnum_capi.spec.catalog import Credential

CLOUDS_KEY = "clouds.yaml"
CA_KEY = "cacert"

_CERTIFICATE = re.compile(
    r"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----", re.ASCII
)
_MENTION = re.compile(
    rb"""(application[-_]?credential[-_]?(id|secret)["']? *[:=][\s"'\\]*)[\w-]+""", re.IGNORECASE
)
_GCFG_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\t": r"\t"})


def secret(renderer: BareRenderer, credential: Credential, asked_at: int = 0) -> Object:
    """Depends on the credential alone, because an upgrade does not write it again."""
    options = _global_options(credential)
    cloud_conf = _cloud_conf(options)
    documents = {
        CLOUDS_KEY: {"clouds": {names.CLOUD_NAME: _cloud(credential)}},
        CLOUD_CONFIG_VALUES: {"cloudConfig": {"global": options}},
        CINDER_VALUES: {"secret": {"data": {"cloud.conf": cloud_conf}}},
    }
    if renderer.names.adopted:
        documents = {CLOUDS_KEY: documents[CLOUDS_KEY]}  # No add-on reads it.
    files = {key: yaml.dump(document, Dumper=_Dumper) for key, document in documents.items()}
    # CAPO takes an empty bundle to mean that no CA is trusted.
    if credential.ca_bundle:
        files[CA_KEY] = credential.ca_bundle
    obj = renderer.object(
        "cloud-secret",
        names.CLOUD_SECRET,
        annotations={annotations.CREDENTIAL: f"{credential.id}/{credential.user_id}"},
        data={key: base64.b64encode(text.encode()).decode() for key, text in files.items()},
    )
    return movable(annotated(obj, {annotations.ASKED_AT: str(asked_at)}) if asked_at else obj)


def copied(obj: Object, credential: Credential) -> Object:
    """Another driver's Secret with this credential wherever it names one, in any of its formats."""
    values = {b"id": credential.id.encode(), b"secret": credential.secret.encode()}

    def renewed(data: str) -> str:
        text = _MENTION.sub(lambda m: m[1] + values[m[2].lower()], base64.b64decode(data))
        return base64.b64encode(text).decode()

    noted = annotated(obj, {annotations.CREDENTIAL: f"{credential.id}/{credential.user_id}"})
    return {**noted, "data": {key: renewed(data) for key, data in obj.get("data", {}).items()}}


def from_secret(obj: Object, theirs: str | None = None) -> Credential:
    """``theirs`` names the cloud in another driver's Secret, which does not say whose it is."""
    try:
        files = {key: base64.b64decode(data).decode() for key, data in obj["data"].items()}
        cloud = yaml.safe_load(files[CLOUDS_KEY])["clouds"][theirs or names.CLOUD_NAME]
        credential_id = cloud["auth"]["application_credential_id"]
        owner = "/" if theirs else obj["metadata"]["annotations"][annotations.CREDENTIAL]
        return Credential(
            id=credential_id,
            user_id=owner.split("/", 1)[1],
            secret=cloud["auth"]["application_credential_secret"],
            auth_url=cloud["auth"]["auth_url"],
            region=cloud.get("region_name"),
            ca_bundle=files.get(CA_KEY),
            verify=cloud.get("verify", True),
        )
    except (LookupError, TypeError, AttributeError, ValueError, yaml.YAMLError) as error:
        # Only a missing key's name is safe to repeat: a parser's message quotes the secret.
        fault = f"it lacks {error}" if isinstance(error, KeyError) else type(error).__name__
        raise CredentialRejected(
            "This cluster's cloud credential is damaged. Rotate it, or ask the operator.",
            f"Secret {obj['metadata']['name']} cannot be read: {fault}",
        ) from None


class _Dumper(yaml.SafeDumper):
    """Quotes all text, since Go reads some plain scalars, such as 1e3, as numbers."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, style='"')


_Dumper.add_representer(str, _Dumper.represent_str)


def _cloud(credential: Credential) -> dict[str, object]:
    cloud = {
        "auth_type": "v3applicationcredential",
        "auth": {
            "auth_url": credential.auth_url,
            "application_credential_id": credential.id,
            "application_credential_secret": credential.secret,
        },
        "region_name": credential.region,
        "interface": "public",
        "identity_api_version": "3",
    }
    found: dict[str, object] = {key: value for key, value in cloud.items() if value}
    return found if credential.verify else {**found, "verify": False}


def _global_options(credential: Credential) -> dict[str, str]:
    options = {
        "auth-url": credential.auth_url,
        "application-credential-id": credential.id,
        "application-credential-secret": credential.secret,
        "region": credential.region,
        "os-endpoint-type": "public",
        "tls-insecure": None if credential.verify else "true",
        # Inline, because the cloud controller's chart can carry no second file.
        "cafilecontents": _certificates(credential.ca_bundle or ""),
    }
    return {key: value for key, value in options.items() if value}


def _certificates(bundle: str) -> str:
    """The bundle without comments and carriage returns, which cloud.conf cannot always hold."""
    return "".join(
        "\n".join(["-----BEGIN CERTIFICATE-----", *body.split(), "-----END CERTIFICATE-----\n"])
        for body in _CERTIFICATE.findall(bundle)
    )


def _cloud_conf(options: Mapping[str, str]) -> str:
    lines = [f'{key} = "{value.translate(_GCFG_ESCAPES)}"\n' for key, value in options.items()]
    return "".join(["[Global]\n", *lines])
