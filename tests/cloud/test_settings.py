"""Settings of the environment that `requests` takes, and so must work for every service."""

import asyncio
import threading
from contextlib import contextmanager

import aiohttp
import pytest
from aiohttp import web
from requests.utils import DEFAULT_CA_BUNDLE_PATH
from support.parts import network


def apply(served, **environment):
    others = {k: v for k, v in served.environment.items() if not k.lower().endswith("_proxy")}
    served.environment = others | environment
    return served.stack("apply", *served.apply_arguments(network()))


def test_a_proxy_may_be_given_without_its_scheme(served):
    """The simulated cloud stands in for the proxy too, since it ignores a request's host."""
    address = served.auth["auth_url"].split("/")[2]
    served.configure({"auth_url": "http://cloud.invalid/keystone/v3"})
    apply(served, http_proxy=address).expect(0)
    assert served.census() == {"networks": 1, "subnets": 1}


@pytest.mark.parametrize("is_there", [True, False])
def test_the_trusted_certificates_may_be_a_folder(served, tmp_path, is_there):
    folder = tmp_path / "certificates"
    if is_there:
        folder.mkdir()
        (folder / "all.pem").symlink_to(DEFAULT_CA_BUNDLE_PATH)
    ran = apply(served, REQUESTS_CA_BUNDLE=str(folder)).expect(0 if is_there else 2)
    assert is_there or "certificates" in ran.err


@contextmanager
def forward_proxy():
    """It gives its address, and the ports that it was asked for. It goes only to loopback."""
    loop, ports = asyncio.new_event_loop(), set()

    async def forward(request):
        url = request.url
        assert url.host == "127.0.0.1"
        ports.add(url.port)
        terms = {"headers": request.headers, "data": await request.read() or None}
        async with aiohttp.request(request.method, url, **terms) as reply:
            own = {k: v for k, v in reply.headers.items() if k.lower() != "content-length"}
            return web.Response(status=reply.status, headers=own, body=await reply.read())

    runner = web.ServerRunner(web.Server(forward, loop=loop))
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    (thread := threading.Thread(target=loop.run_forever)).start()
    try:
        yield "{}:{}".format(*runner.addresses[0]), ports
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.run_until_complete(runner.cleanup())
        loop.close()


@pytest.mark.lab
@pytest.mark.thorough
def test_the_lab_is_reached_with_such_a_proxy_and_such_a_folder(lab, tmp_path):
    (folder := tmp_path / "certificates").mkdir()
    others = {k: v for k, v in lab._environment.items() if not k.lower().endswith("_proxy")}
    with forward_proxy() as (address, ports):
        lab._environment = others | {"http_proxy": address, "REQUESTS_CA_BUNDLE": str(folder)}
        lab.apply(network())
        lab.delete()
    assert len(ports) > 1 and lab.holds() == {}
