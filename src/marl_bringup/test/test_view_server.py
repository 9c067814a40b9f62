"""Who can reach the page's server. All of it stays on loopback."""

import socket
from http.client import HTTPConnection
from unittest.mock import Mock

import msgspec
import psutil
import pytest
import viser
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from marl_bringup.view.server import LocalServer
from marl_core.errors import InputError
from ros_harness import wait_until


@pytest.fixture(scope="module")
def server():
    server = LocalServer(0)
    yield server
    server.stop()


def websocket(server, host="127.0.0.1", origin=None):
    """`host` is only what the request claims."""
    port = server.get_port()
    return connect(
        f"ws://{host}:{port}",
        sock=socket.create_connection(("127.0.0.1", port)),
        origin=origin and origin.format(port=port),
        subprotocols=[f"viser-v{viser.__version__}"],
        max_size=None,
    )


def get(server, host):
    connection = HTTPConnection("127.0.0.1", server.get_port())
    connection.request("GET", "/", headers={"Host": host})
    return connection.getresponse()


def test_it_listens_on_loopback_only(server):
    listening = [c.laddr for c in psutil.Process().net_connections() if c.status == "LISTEN"]
    assert [ip for ip, port in listening if port == server.get_port()] == ["127.0.0.1"]


def test_a_taken_port_is_an_error(server):
    with pytest.raises(InputError, match=f"port {server.get_port()}: Address already in use"):
        LocalServer(server.get_port())


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_its_own_page_may_connect(server, host):
    with websocket(server, host, f"http://{host}:{{port}}") as client:
        assert client.recv()


@pytest.mark.parametrize(
    ("host", "origin"),
    [
        ("127.0.0.1", "http://other.invalid"),
        ("127.0.0.1", "http://127.0.0.1:1"),
        ("127.0.0.1", "null"),
        ("rebound.invalid", "http://rebound.invalid:{port}"),
        ("localhost.rebound.invalid", "http://localhost.rebound.invalid:{port}"),
    ],
)
def test_another_sites_page_may_not(server, host, origin):
    with pytest.raises(InvalidStatus, match="403"):
        websocket(server, host, origin)


def test_the_page_is_served_under_local_names_only_and_not_in_a_frame(server):
    assert get(server, "rebound.invalid").status == 403
    response = get(server, "localhost:9000")
    assert response.status == 200
    assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]


def test_a_clients_request_for_a_public_tunnel_opens_none(server, monkeypatch):
    tunnel, handled = Mock(side_effect=RuntimeError), []
    monkeypatch.setattr("viser._viser.ViserTunnel", tunnel)
    share = server.request_share_url

    def note():
        try:
            share()
        finally:
            handled.append(True)

    monkeypatch.setattr(server, "request_share_url", note)
    with websocket(server) as client:
        client.send(msgspec.msgpack.encode({"type": "ShareUrlRequest"}))
        wait_until(lambda: handled)
    tunnel.assert_not_called()
    with pytest.raises(RuntimeError):  # the mock is what viser itself would call
        viser.ViserServer.request_share_url(server, verbose=False)
