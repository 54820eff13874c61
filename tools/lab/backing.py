"""Starts what the services stand on: MariaDB, memcached, RabbitMQ and the fault proxy."""

import shutil
import subprocess
from functools import partial

from layout import (
    BIN,
    CONTROL,
    DATA,
    EPMD,
    ETC,
    LOG,
    MARIADB,
    MEMCACHED,
    RABBIT,
    RABBIT_DIST,
    RABBIT_SERVER,
    RUN,
    SOURCE,
)
from processes import listens, pid_of, run, start, wait_until


def query(sql: str) -> str:
    return subprocess.run(
        ["mariadb", "--no-defaults", "-S", RUN / "mariadb.sock", "-Ne", sql],
        capture_output=True,
        text=True,
        check=True,
    ).stdout.strip()


def start_backing_services() -> None:
    if not (DATA / "mariadb").exists():
        run(
            "mariadb-install-db",
            "--no-defaults",
            f"--datadir={DATA}/mariadb",
            "--user=root",
            "--auth-root-authentication-method=normal",
        )
    start(
        "mariadb",
        "mariadbd",
        "--no-defaults",
        f"--datadir={DATA}/mariadb",
        "--user=root",
        f"--socket={RUN}/mariadb.sock",
        f"--port={MARIADB}",
        "--bind-address=127.0.0.1",
        "--max-connections=1000",
        "--innodb-flush-log-at-trx-commit=0",
        "--innodb-buffer-pool-size=512M",
        "--innodb-flush-method=nosync",
        "--debug-no-sync",
        "--character-set-server=utf8",
    )
    start("memcached", "memcached", "-u", "root", "-l", "127.0.0.1", "-p", MEMCACHED, "-U", 0)
    start("epmd", "epmd", "-address", "127.0.0.1", "-port", EPMD)
    wait_until("epmd", lambda: listens(EPMD))
    if not pid_of("rabbitmq"):
        shutil.rmtree(DATA / "rabbitmq", ignore_errors=True)
    start(
        "rabbitmq",
        RABBIT_SERVER,
        HOME=DATA,
        RABBITMQ_NODENAME="lab@localhost",
        RABBITMQ_NODE_IP_ADDRESS="127.0.0.1",
        RABBITMQ_NODE_PORT=RABBIT,
        RABBITMQ_DIST_PORT=RABBIT_DIST,
        RABBITMQ_MNESIA_BASE=DATA / "rabbitmq",
        RABBITMQ_LOG_BASE=LOG,
        RABBITMQ_ENABLED_PLUGINS_FILE=ETC / "rabbitmq-plugins",
        RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS="+sbwt none +sbwtdcpu none +sbwtdio none "
        "-kernel inet_dist_use_interface {127,0,0,1}",
    )
    start("proxy", BIN / "python", "-B", SOURCE / "proxy.py")
    for port in (MARIADB, MEMCACHED, RABBIT, CONTROL):
        wait_until(f"port {port}", partial(listens, port))
