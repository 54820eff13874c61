"""Settings of the environment that `requests` takes, and so must work for every service."""

import pytest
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
