"""Which certificates chi trusts. Every request made with httpx goes by this module."""

from __future__ import annotations

import os
import ssl


def tls_context() -> ssl.SSLContext:
    """Trust the certificates that `SSL_CERT_FILE` or `SSL_CERT_DIR` name, or else the system's.

    The system's store matters because companies put their own certificates there.
    """
    file, folder = (os.environ.get(f"SSL_CERT_{kind}") or None for kind in ("FILE", "DIR"))
    if file or folder:
        return ssl.create_default_context(cafile=file, capath=folder)
    import certifi
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(certifi.where())  # A bare container has no system store.
    return context
