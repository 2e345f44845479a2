"""Keeping the passwords in URLs out of everything that is shown or written."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

URL = re.compile(r"([a-z][a-z0-9+.-]*)://(.*)", re.IGNORECASE | re.DOTALL)
# Cameras take passwords as settings too, in the query or the path, under any name. Only these are known not to be one.
HARMLESS_SETTING = re.compile(r"(channel|subtype|stream|camera|action|profile|resolution|fps)=\w*", re.IGNORECASE)


def shown_url(url: str) -> str:
    """`url` without its user, password and settings. Where these cannot be told from the rest, just its scheme."""
    if not (match := URL.fullmatch(url)):
        return url
    authority, *rest = re.split(r"([/?#&;])", match[2])
    host = authority.rpartition("@")[2]
    if "@" in "".join(rest) or not re.fullmatch(r"([\w.-]+|\[[\w:%.]+\])(:\d+)?", host):
        return f"{match[1]}://..."
    shown, in_settings = host, False
    for separator, part in zip(rest[::2], rest[1::2], strict=True):
        in_settings |= separator != "/" or "=" in part
        if in_settings and not HARMLESS_SETTING.fullmatch(part):
            return f"{match[1]}://{shown}{separator}..."
        shown += separator + part
    return f"{match[1]}://{shown}"


def without_passwords(text: str, arguments: Iterable[str]) -> str:
    """`text` with each URL among a command's `arguments` as `shown_url` gives it, however it was quoted."""
    urls = [match[0] for argument in arguments if (match := URL.search(argument))]
    for url in sorted(urls, key=len, reverse=True):
        for form in (url, repr(url)[1:-1], str(PurePosixPath(url))):
            text = text.replace(form, shown_url(url))
    return text
