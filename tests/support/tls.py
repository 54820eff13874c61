"""A certificate of our own, and nginx with the manual's settings."""

import re
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "operating.md"


def self_signed(folder):
    certificate, key = folder / "localhost.crt", folder / "localhost.key"
    words = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    about = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    command = [*words.split(), *about, "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


@contextmanager
def nginx(folder, port, upstream, certificate, key):
    server = re.search(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    for written, own in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "http://127.0.0.1:8004": upstream,
        "/etc/stoker/tls.crt": certificate,
        "/etc/stoker/tls.key": key,
    }.items():
        assert written in server
        server = server.replace(written, str(own))
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    main = f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}"
    (file := folder / "nginx.conf").write_text(f"{main} http {{ {temporary} {server} }}")
    with subprocess.Popen(["/usr/sbin/nginx", "-e", "stderr", "-c", file]) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.05)
            yield
        finally:
            process.terminate()
