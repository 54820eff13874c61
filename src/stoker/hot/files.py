"""Where the text of a template, and of the files that it names, comes from."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from http.client import HTTPException
from pathlib import Path
from typing import Any, BinaryIO
from urllib.request import HTTPRedirectHandler, Request, build_opener

from stoker.base.errors import BadInput
from stoker.hot.findings import Place, TemplateError
from stoker.schema.limits import LARGEST_FILE

DOWNLOAD_TIMEOUT = 30


class _OnlyHttps(HTTPRedirectHandler):
    def redirect_request(self, *request: Any) -> Request | None:
        _require_https(request[-1])
        return super().redirect_request(*request)


def _require_https(url: str) -> None:
    if not url.startswith("https://"):
        raise ValueError("only https URLs are read, since anyone on the way could change others")


def _download(url: str) -> BinaryIO:
    _require_https(url)
    reply: BinaryIO = build_opener(_OnlyHttps).open(url, timeout=DOWNLOAD_TIMEOUT)
    return reply


@dataclass(frozen=True)
class Files:
    given: Mapping[str, str] = field(default_factory=dict)  # Texts, by name.
    local: bool = False  # Any other name is that of a file on this machine, or a URL.
    missing: list[str] = field(default_factory=list)  # The names that were not given.

    def read(self, file: str, wanted_at: Place | None = None, *, any_bytes: bool = False) -> str:
        if file in self.given:
            return self.given[file]
        try:
            if not self.local:
                self.missing.append(file)
                raise ValueError("it is not among the files that were given")
            with _download(file) if "://" in file else Path(file).open("rb") as stream:
                content = stream.read(LARGEST_FILE + 1)
            if len(content) > LARGEST_FILE:
                raise ValueError(f"it is larger than {LARGEST_FILE // 2**20} MB")
            # YAML's own rule: UTF-16 if it starts with that mark, and otherwise UTF-8.
            return content.decode(
                "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
            )
        except UnicodeDecodeError:
            if any_bytes:  # As Heat's client sends it.
                return base64.b64encode(content).decode()
            problem = "it is not text in UTF-8 or UTF-16"
        except (OSError, ValueError, HTTPException) as error:
            problem = getattr(error, "strerror", None) or str(error)
        message = f"cannot read {file}: {problem}"
        raise TemplateError(wanted_at, message) if wanted_at else BadInput(message)


DISK = Files(local=True)
