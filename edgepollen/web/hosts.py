"""Host names, for the server and for its guard."""

import ipaddress


def is_loopback(host: str) -> bool:
    """Whether only this computer is meant."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
