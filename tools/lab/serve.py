"""Serves one service's WSGI application: serve.py MODULE PORT CONFIG_FILE.

In place of a module, `config:PATH` names a PasteDeploy file.
"""

import importlib
import sys

from gunicorn.app.base import BaseApplication
from paste.deploy import loadapp

module, port, config_file = sys.argv[1:]


class Server(BaseApplication):
    def load_config(self) -> None:
        options = {
            "bind": f"127.0.0.1:{port}",
            "worker_class": "gthread",
            # Keystone keeps the caller's token on its middleware, so threads mix up callers.
            "threads": 1 if module.startswith("keystone.") else 8,
            "timeout": 600,
            "keepalive": 3600,
            "limit_request_line": 8190,
            "control_socket_disable": True,
        }
        for key, value in options.items():
            self.cfg.set(key, value)

    def load(self) -> object:
        sys.argv[1:] = ["--config-file", config_file]  # The services read their own argv.
        if module.startswith("config:"):
            return loadapp(module)
        return importlib.import_module(module).application


Server().run()
