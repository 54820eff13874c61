"""Reads what a request sends, within bounds."""

import asyncio
import json
import math
import re
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from stoker.base.errors import BadInput
from stoker.base.values import Json
from stoker.server.routes import Refusal

LARGEST = 2 * 2**20
DEEPEST = 64
TIME_LIMIT = 30.0
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def check_text(text: str) -> str:
    if _UNSTORABLE.search(text):
        raise BadInput("text cannot hold a NUL, or anything that is not Unicode")
    return text


def _check(value: Any, depth: int = 0) -> None:
    if depth > DEEPEST:
        raise BadInput(f"the body is nested more than {DEEPEST} deep")
    if isinstance(value, str):
        check_text(value)
    elif isinstance(value, dict | list):
        for part in (*value, *value.values()) if isinstance(value, dict) else value:
            _check(part, depth + 1)
    elif isinstance(value, int | float) and not (abs(value) < 2**63 and math.isfinite(value)):
        raise BadInput("the body has a number that is too large, or is none")


async def read(request: web.BaseRequest) -> bytes:
    content = bytearray()
    try:
        async with asyncio.timeout(TIME_LIMIT):
            while max(len(content), request.content_length or 0) <= LARGEST:
                if not (chunk := await request.content.readany()):
                    return bytes(content)
                content += chunk
    except TimeoutError:
        raise Refusal(408, f"the body did not arrive in {TIME_LIMIT:g} s") from None
    except (ConnectionError, HttpProcessingError, web.RequestPayloadError):
        raise BadInput("the body broke off") from None
    raise Refusal(413, f"the body is larger than {LARGEST // 2**20} MB")


def parse(content: bytes) -> Json:
    """Whatever its content type says: agents on servers get that wrong."""
    try:
        body = json.loads(content.strip() or b"null")
    except RecursionError:
        raise BadInput(f"the body is nested more than {DEEPEST} deep") from None
    except ValueError as error:
        raise BadInput(f"the body is not JSON: {error}") from None
    if not isinstance(body, dict | None):
        raise BadInput("the body must be a JSON object")
    _check(body)
    return body or {}
