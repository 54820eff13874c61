"""Octavia's certificates: read from the lab's Barbican if they are there, and made up otherwise."""

import os

from octavia.certificates.manager import barbican, noop


class Certificates:
    """Lets a listener have TLS in a lab without Barbican too."""

    def __init__(self):
        self._real, self._made_up = barbican.BarbicanCertManager(), noop.NoopCertManager()

    def __getattr__(self, name):
        def call(context, *args, **kwargs):
            prefix = os.environ["LAB_BARBICAN"]
            is_real = any(str(value).startswith(prefix) for value in (*args, *kwargs.values()))
            return getattr(self._real if is_real else self._made_up, name)(context, *args, **kwargs)

        return call
