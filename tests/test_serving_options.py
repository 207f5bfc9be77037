"""Refusals are checked by validation alone: nothing here listens."""

import pytest
from typer.testing import CliRunner

from outlens.cli.app import app
from outlens.errors import UsageError
from outlens.serving.options import Caller, Destination, DicomOptions, ServeOptions

TOKEN = "a-token-of-some-length"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1"])
def test_beyond_loopback_needs_a_token_and_allowed_callers(host, tmp_path):
    with pytest.raises(UsageError, match="needs a token"):
        ServeOptions(host=host)
    with pytest.raises(UsageError, match="--allow-caller"):
        ServeOptions(host=host, token=TOKEN, dicom=DicomOptions(port=104, output=tmp_path))
    options = ServeOptions(
        host=host, token=TOKEN, dicom=DicomOptions(port=104, output=tmp_path, callers=(Caller("A"),))
    )
    assert TOKEN not in repr(options)


def test_the_default_is_loopback():
    assert ServeOptions().address == ServeOptions(host="localhost").address == "127.0.0.1"


def test_callers_match_by_title_and_network():
    caller = Caller.parse("CT1@192.0.2.0/24")
    assert caller.matches("CT1  ", "192.0.2.7") and caller.matches("CT1", "::ffff:192.0.2.7")
    assert not caller.matches("CT1", "198.51.100.7") and not caller.matches("CT2", "192.0.2.7")
    assert Destination.parse("PACS@[::1]:104") == Destination("PACS", "::1", 104)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--host 0.0.0.0", "needs a token"),
        ("--host somewhere", "IP address"),
        ("--port 70000", "--port"),
        ("--max-queue 0", "--max-queue"),
        ("--token-file absent", "cannot be read"),
        ("--token-file short", "at least 16"),
        ("--dicom-port 0", "-o OUT"),
        ("--dicom-port 0 -o short", "is a file"),
        ("--send-to A@localhost:104", "--dicom-port"),
        ("--dicom-port 0 -o out --send-to localhost", "TITLE@HOST:PORT"),
        ("--dicom-port 0 -o out --allow-caller A@nowhere", "TITLE@IP"),
        ("--dicom-port 0 -o out --ae-title FAR-TOO-LONG-FOR-A-TITLE", "1 to 16"),
        ("--dicom-port 0 -o out --quiet-seconds nan", "--quiet-seconds"),
    ],
)
def test_a_wrong_call_names_its_cause(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OUTLENS_TOKEN", raising=False)
    (tmp_path / "short").write_text("secret\n")
    result = CliRunner().invoke(app, ["serve", "no-model", *arguments.split()])
    assert result.exit_code == 2 and cause in result.output
