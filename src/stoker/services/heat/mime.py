"""Multipart documents for cloud-init. The same parts give the same text, so that none is drift."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple


class Part(NamedTuple):
    text: str
    subtype: str = "plain"  # cloud-init then goes by the first line.
    filename: str | None = None


def parts_of(document: str) -> list[Part]:
    """Empty, if it is no multipart document."""
    import email

    message = email.message_from_string(document)
    return [
        Part(
            content.decode(each.get_content_charset() or "utf-8", "replace")
            if each["Content-Transfer-Encoding"] == "base64"
            else str(each.get_payload()),
            each.get_content_subtype(),
            each.get_filename(),
        )
        for each in (message.walk() if message.is_multipart() else ())
        if isinstance(content := each.get_payload(decode=True), bytes)
    ]


def combine(parts: Sequence[Part]) -> str:
    # Imported here, as most templates can be checked without them.
    from email.mime.multipart import MIMEMultipart
    from email.mime.text import MIMEText

    digest = hashlib.sha256(ascii(parts).encode()).hexdigest()
    document = MIMEMultipart(boundary=f"==============={digest[:19]}==")
    for text, subtype, filename in parts:
        part = MIMEText(text, subtype, "us-ascii" if text.isascii() else "utf-8")
        if filename:
            part.add_header("Content-Disposition", "attachment", filename=filename)
        document.attach(part)
    return document.as_string()
