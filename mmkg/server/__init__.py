"""A model over HTTP: the JSON API, and the explorer on it."""

import ipaddress
import logging
import socket
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mmkg.extras import need
from mmkg_datasets.errors import InputError

if TYPE_CHECKING:
    from fastapi import FastAPI

    from mmkg.api.model import Model

log = logging.getLogger("mmkg")

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


def create_app(model: Model, allow_hosts: Sequence[str] = ()) -> FastAPI:
    """The ASGI application. It answers only to the loopback's names and to `allow_hosts`."""
    need("serve")
    from mmkg.server.routes import application

    if wrong := [name for name in allow_hosts if "*" in name.removeprefix("*.") and name != "*"]:
        raise InputError(f"A host to allow is a name such as example.org or *.example.org, not {wrong[0]!r}.")
    return application(model, [*_LOOPBACK, *allow_hosts])


def serve(model: Model, host: str = "127.0.0.1", port: int = 8000, allow_hosts: Sequence[str] = ()) -> None:
    """Until it is stopped. Port 0 takes any that is free."""
    name = f"[{host}]" if ":" in host else host
    app = create_app(model, [name, *allow_hosts])
    import uvicorn

    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {name}:{port}. Choose another --port or --host. ({error})") from None
    # Connections inherit this. Without it, each answer waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address, port = listener.getsockname()[:2]
    if not ipaddress.ip_address(address).is_loopback:
        log.warning("Anyone who reaches this port can read the model. Name this machine with --allow-host.")
    log.info(f"The explorer is at http://{name}:{port}/ and the API at http://{name}:{port}/docs. Ctrl-C stops it.")
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
