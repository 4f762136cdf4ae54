"""TLS contexts from certificates and keys that are in memory, and stay there."""

import os
import ssl
import tempfile
from typing import IO


def context(ca: bytes | None, certificate: bytes | None, key: bytes | None) -> ssl.SSLContext:
    """Trusts the given CA alone, or the system's if there is none. All arguments are PEM."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca:
        tls.load_verify_locations(cadata=ca.decode("ascii", "ignore"))
    else:
        tls.load_default_certs()
    if certificate:
        # The ssl module takes a key only by path.
        with _nameless_file() as file:
            file.write(certificate + b"\n" + (key or b""))
            file.flush()
            # Given no password, OpenSSL would ask the terminal for an encrypted key's.
            tls.load_cert_chain(f"/proc/self/fd/{file.fileno()}", password="")
    return tls


def _nameless_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("key"), "wb")
    return tempfile.TemporaryFile()
