"""Keeps the password in a camera's address out of every message and file name."""

import re
from urllib.parse import urlsplit

# With the slips that people make: another scheme, one slash, or the address as an option's value.
_ADDRESS = re.compile(
    r"(--[\w-]+=|\s*)((?:rtsps?|rtmps?|https?):/.*|[a-z][a-z0-9+]+://.*@.*)", re.IGNORECASE | re.DOTALL
)


class Address(str):
    """Its text is the scheme and the host alone, since cameras also take a password in the path or the query."""

    secret: str
    # None if the password cannot be told from the host.
    host: str | None


def concealed(argument: str) -> str:
    """Applied before the arguments are parsed, so that nothing can echo what it never saw."""
    if not (match := _ADDRESS.fullmatch(argument)):
        return argument
    option, secret = match[1].strip(), match[2].strip()
    host = _host(secret)
    address = Address(f"{option}{secret.partition(':')[0].lower()}://{host or '...'}")
    address.secret, address.host = secret, host
    return address


def _host(address: str) -> str | None:
    try:
        parts = urlsplit(address)
        _ = parts.port  # It is no number where a shell has cut the address inside its password.
    except ValueError:
        return None
    return None if "@" in parts.path + parts.query + parts.fragment else parts.hostname
