"""A viser server that only a browser on this machine, showing this page, can reach."""

import io
import re
import socket
from contextlib import redirect_stdout
from functools import partial
from http import HTTPStatus
from typing import Any
from unittest.mock import patch

import viser
from websockets.asyncio import server as websockets_server

from marl_bringup.view.address import HOST, claim_port
from marl_core.errors import RunError

LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # any port, as through ssh -L
# The page takes a server from its query string, and would run the scripts that it sends.
POLICY = (
    "default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:; "
    "connect-src 'self' ws://{host} blob: data:; frame-ancestors 'none'"
)


class LocalServer(viser.ViserServer):
    """Raises InputError if the port is taken, where viser would try the next one.

    viser has no hook for requests, so its call of `websockets.serve` is wrapped while it starts.
    """

    def __init__(self, port: int) -> None:
        listener = claim_port(port)
        port = listener.getsockname()[1]
        guarded = partial(_serve, websockets_server.serve, listener)
        with patch.object(websockets_server, "serve", guarded), redirect_stdout(io.StringIO()):
            super().__init__(HOST, port, label="marl-fleet", verbose=False)
        if self.get_port() != port:  # it found the port taken, by `listener`
            self.stop()
            raise RunError(f"viser {viser.__version__} cannot be confined to this page")
        self.url = f"http://{HOST}:{port}"

    def request_share_url(self, verbose: bool = True) -> None:
        """Any client can ask for a public tunnel, even with the button hidden. None is opened."""

    def stop(self) -> None:
        with redirect_stdout(io.StringIO()):
            super().stop()


def _serve(
    serve: Any,
    listener: socket.socket,
    handler: Any,
    *_address: Any,
    process_request: Any,
    **options: Any,
) -> Any:
    def check(connection: Any, request: Any) -> Any:
        """A foreign Host is DNS rebinding, and a foreign Origin is another site's script."""
        host = ",".join(request.headers.get_all("Host"))
        origins = set(request.headers.get_all("Origin"))
        if not LOCAL_HOST.fullmatch(host) or origins - {f"http://{host}"}:
            return connection.respond(HTTPStatus.FORBIDDEN, f"Open this page at {HOST}.\n")
        if response := process_request(connection, request):
            response.headers["Content-Security-Policy"] = POLICY.format(host=host)
        return response

    return serve(handler, sock=listener, process_request=check, **options)
