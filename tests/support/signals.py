"""Sends signals as a server would."""

import base64
import re

from stoker.stacks.signals import Target
from stoker.store.store import Store

URL = ("--signal-url", "https://stoker.example/base")


def told_url(sim, word):
    """As a server learns it: from its user data."""
    (held,) = sim.cloud.nova.servers.values()
    return re.search(rf"https://[\w./-]+/{word}/\w+", base64.b64decode(held["user_data"]).decode())[
        0
    ]


def send(sim, url, body):
    with Store(str(sim.state)) as store:
        Target.at(store, url).receive(body)
