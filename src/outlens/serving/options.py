"""What the user asks of a server. Whatever would be unsafe is refused here, before anything listens."""

import math
import re
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from pathlib import Path
from typing import Self

from outlens.errors import UsageError, check

HOST = "127.0.0.1"
PORT = 8000
MAX_UPLOAD_MIB = 8192
MAX_QUEUE = 16
AE_TITLE = "OUTLENS"
QUIET_SECONDS = 10.0
KEEP_HOURS = 24.0
SHORTEST_TOKEN = 16


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Caller:
    """A DICOM node that may send: its AE title and, if given, the network that it must call from."""

    title: str
    network: IPv4Network | IPv6Network | None = None

    def __post_init__(self) -> None:
        _check_title("--allow-caller", self.title)

    @classmethod
    def parse(cls, text: str) -> Self:
        title, at, network = text.partition("@")
        try:
            return cls(title.strip(), ip_network(network, strict=False) if at else None)
        except ValueError:
            raise UsageError(f"--allow-caller must be TITLE, TITLE@IP or TITLE@IP/BITS, not {text!r}.") from None

    def matches(self, title: str, address: str) -> bool:
        peer = ip_address(address)
        if isinstance(peer, IPv6Address) and peer.ipv4_mapped:
            peer = peer.ipv4_mapped
        return title.strip() == self.title and (self.network is None or peer in self.network)


@dataclass(frozen=True)
class Destination:
    """The DICOM node that results are sent to."""

    title: str
    host: str
    port: int

    def __post_init__(self) -> None:
        _check_title("--send-to", self.title)
        _check_port("The port of --send-to", self.port, lowest=1)

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"([^@]+)@\[?([\w.:-]+?)\]?:(\d{1,5})", text, re.ASCII)
        if not found:
            raise UsageError(f"--send-to must be TITLE@HOST:PORT, not {text!r}.")
        return cls(found[1].strip(), found[2], int(found[3]))

    def __str__(self) -> str:
        return f"{self.title}@{self.host}:{self.port}"


@dataclass(frozen=True, kw_only=True)
class DicomOptions:
    """
    Attributes:
        callers: With none, any node on this machine may send.
        quiet_seconds: How long nothing may arrive for a series before it is taken as complete.
        keep_hours: How long a scored series' images are kept, in case late slices come.
    """

    port: int
    output: Path
    title: str = AE_TITLE
    callers: tuple[Caller, ...] = ()
    destination: Destination | None = None
    quiet_seconds: float = QUIET_SECONDS
    keep_hours: float = KEEP_HOURS

    def __post_init__(self) -> None:
        _check_port("--dicom-port", self.port)
        _check_title("--ae-title", self.title)
        for name, value in (("--quiet-seconds", self.quiet_seconds), ("--keep-hours", self.keep_hours)):
            check(name, value, 0 <= value < math.inf, "0 or more")
        if self.output.exists() and not self.output.is_dir():
            raise UsageError(f"The output {self.output} is a file, not a folder.")


@dataclass(frozen=True, kw_only=True)
class ServeOptions:
    """
    Attributes:
        port: 0 takes any free one.
        max_queue: How many requests may be uploading, waiting or being scored at once.
    """

    host: str = HOST
    port: int = PORT
    token: str | None = field(default=None, repr=False)
    max_upload_mib: int = MAX_UPLOAD_MIB
    max_queue: int = MAX_QUEUE
    dicom: DicomOptions | None = None

    def __post_init__(self) -> None:
        try:
            ip_address(self.address)
        except ValueError:
            raise UsageError(f"--host must be an IP address of this machine, not {self.host!r}.") from None
        _check_port("--port", self.port)
        for name, value in (("--max-upload-mib", self.max_upload_mib), ("--max-queue", self.max_queue)):
            check(name, value, value >= 1, "at least 1")
        if self.token is not None and not re.fullmatch(f"[!-~]{{{SHORTEST_TOKEN},}}", self.token):
            raise UsageError(f"The token must be at least {SHORTEST_TOKEN} ASCII characters, without spaces.")
        if is_loopback(self.host):
            return
        reach = f"Other machines can reach {self.host}, so"
        if self.token is None:
            raise UsageError(f"{reach} HTTP needs a token: set OUTLENS_TOKEN, or pass --token-file.")
        if self.dicom and not self.dicom.callers:
            raise UsageError(f"{reach} DICOM needs a list of who may send: pass --allow-caller.")

    @property
    def address(self) -> str:
        return HOST if self.host == "localhost" else self.host


def _check_port(name: str, port: int, *, lowest: int = 0) -> None:
    check(name, port, lowest <= port < 2**16, f"from {lowest} to 65535")


def _check_title(name: str, title: str) -> None:
    valid = bool(title.strip() and re.fullmatch(r"[ -\[\]-~]{1,16}", title))
    check(f"The AE title of {name}", title, valid, "1 to 16 ASCII characters without a backslash")
