"""Which certificates chi trusts. Everything that it fetches with httpx asks here."""

from __future__ import annotations

import os
import ssl


def trusted() -> ssl.SSLContext:
    """Those that the usual variables name; else the system's, where companies put theirs."""
    file, folder = (os.environ.get(f"SSL_CERT_{kind}") or None for kind in ("FILE", "DIR"))
    if file or folder:
        return ssl.create_default_context(cafile=file, capath=folder)
    import certifi
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(certifi.where())  # A bare container has no store.
    return context
