"""Runs one of Swift's servers, or builds their rings.

serve_swift.py proxy|account|container|object|rings
"""

import logging
import sys

from layout import ETC, SWIFT_PORTS
from swift.common import ring, utils, wsgi

FOLDER = ETC / "swift"


def build_rings() -> None:
    for kind, port in SWIFT_PORTS.items():
        builder = ring.RingBuilder(part_power=4, replicas=1, min_part_hours=1)
        place = {"region": 1, "zone": 1, "ip": "127.0.0.1", "port": port, "device": "disk"}
        builder.add_dev(place | {"weight": 1})
        builder.rebalance()
        builder.get_ring().save(str(FOLDER / f"{kind}.ring.gz"))


def serve(kind: str) -> int:
    # Swift's own commands always read /etc/swift/swift.conf, and write to the machine's syslog.
    utils.set_swift_dir(str(FOLDER))
    utils.logs.ThreadSafeSysLogHandler = lambda *args, **kwargs: logging.NullHandler()
    return wsgi.run_wsgi(str(FOLDER / f"{kind}.conf"), f"{kind}-server", verbose=True)


if __name__ == "__main__":
    sys.exit(build_rings() if sys.argv[1] == "rings" else serve(sys.argv[1]))
