"""An allowed URL is judged by the address that it leads to. All servers here are our own."""

import asyncio

import pytest
from aiohttp import web

from stoker.base.errors import Forbidden
from stoker.cloud.web import AllowList, Web


def visit(host, starts, networks=()):
    """What came of it, and how many requests our server on loopback got."""
    visits = []

    async def answer(request):
        visits.append(request.path)
        return web.Response()

    async def run():
        await (runner := web.ServerRunner(web.Server(answer))).setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        port = runner.addresses[0][1]
        client = Web(None, AllowList([f"http://{each}:{port}" for each in starts], networks))
        try:
            return (await client.visit(f"http://{host}:{port}/"))[0]
        except Forbidden:
            return "refused"
        finally:
            await client.close()
            await runner.cleanup()

    return asyncio.run(run()), len(visits)


@pytest.mark.parametrize(
    ("host", "starts", "networks", "result"),
    [
        ("localhost", ["localhost"], [], ("refused", 0)),
        ("localhost", ["*"], [], ("refused", 0)),
        ("127.0.0.1", ["*"], [], ("refused", 0)),
        ("localhost", ["localhost"], ["127.0.0.0/8", "::1"], (200, 1)),
        ("127.0.0.1", ["127.0.0.*"], [], (200, 1)),
    ],
)
def test_an_address_that_is_not_public_must_be_allowed_by_number(host, starts, networks, result):
    assert visit(host, starts, networks) == result


def test_a_pattern_of_numbers_matches_no_name():
    with pytest.raises(Forbidden):
        AllowList(["http://10.0.*"]).check("http://10.0.example.test/")
