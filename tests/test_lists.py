"""The owner's lists: their formats, and what becomes of a device that goes to a listed host."""

import gzip
import itertools
import json
import zipfile

import pytest

from gateway.core.errors import UserError
from gateway.detectors.listed.build import build
from gateway.detectors.listed.formats import ListFile, Name
from gateway.detectors.listed.index import Index
from gateway.detectors.listed.lists import Lists
from tests.household import LAPTOP, PLUG, Household, host
from tests.support import refusal
from tests.testnet import wait_until

BAD, NAME = "203.0.113.9", "bad.example"
THREATFOX = f"""################
# ThreatFox IOCs: recent additions - CSV format #
# "first_seen_utc","ioc_id","ioc_value","ioc_type","malware_printable","reference"
"2026-01-01 10:00:00", "1", "{BAD}:443", "ip:port", "Mirai", "https://good.example/report"
"2026-01-01 10:00:00", "2", "{NAME}", "domain", "Mirai", "None"
"2026-01-01 10:00:00", "3", "{"c" * 64}", "sha256_hash", "Mirai", "None"
# Number of entries: 3
"""
FORMATS = {
    "plain": f"# ip, domain or url\n\n{BAD}  # seen twice\n{NAME}\n",
    "typed": f"\ufeffMy list\r\n\r\n  {BAD}:23, \r\nBAD[.]Example.\r\n",
    "counted": f"{BAD}\t7\n*.{NAME}\n",
    "range": f"203.0.113.5 - 203.0.113.9\nhttps://{NAME}/\n",
    "hosts": f"127.0.0.1 localhost.localdomain\n::1 localhost\n0.0.0.0 0.0.0.0\n0.0.0.0 other.example {NAME}\n{BAD}\n",
    "adblock": f"[Adblock Plus 2.0]\n! Title: x\n||{NAME}^\n||{BAD}^$all\n||good.example/ads/\ngood.example##.ad\n"
    "||good.example^$third-party\n",
    "dnsmasq": f"address=/{NAME}/#\nserver=/good.example/198.51.100.1\n{BAD}\n",
    "drop": f"; Spamhaus DROP List\n203.0.113.0/28 ; SBL1\n192.168.0.0/16 ; SBL2\n{NAME}\n",
    "drop-json": f'{{"cidr":"203.0.113.0/28","sblid":"SBL1"}}\n{{"domain":"{NAME}"}}\n{{"type":"metadata"}}\n',
    "threatfox": THREATFOX,
    "semicolons": f"Blocked hosts\n\nAdded;IP Address;Domain\n2026;{BAD};\n;;\n2026;;{NAME}\n",
    "urlhaus": "# id,dateadded,url,url_status,threat,urlhaus_link\n"
    f'"1","2026","http://{BAD}:8080/bins/a,b","online","malware_download","https://good.example/url/1/"\n'
    f'"2","2026","http://{NAME}/x.sh","online","malware_download","https://good.example/url/2/"\n'
    '"3","2026","https://raw.githubusercontent.com/a/b","online","malware_download",""\n',
    "threatfox-json": json.dumps({"1": [{"ioc_value": f"{BAD}:443"}], "2": [{"ioc_value": NAME}]}, indent=4),
    "feodo-json": json.dumps([{"ip_address": BAD, "port": 443, "hostname": "good.example"}, {"domain": NAME}]),
}


def indexed(folder, content):
    (folder / "list").write_bytes(content if isinstance(content, bytes) else content.encode())
    build(folder / "list", folder / "index")
    return Index("list", folder / "index")


@pytest.mark.parametrize("name", FORMATS)
def test_formats(tmp_path, name):
    index = indexed(tmp_path, FORMATS[name])
    assert index.address(BAD)
    assert index.domain(NAME)
    assert not any(map(index.address, ("203.0.113.200", "192.168.0.1", "127.0.0.1", "198.51.100.1", "0.0.0.0")))
    assert not any(map(index.domain, ("good.example", "notbad.example", "raw.githubusercontent.com")))


def test_lines_give_the_same_in_a_long_list_as_alone():
    """The usual ones are then found a block at a time."""
    starts = "", " ", "*.", "0.0.0.0 ", "127.0.0.1\t", "::1 ", "||", "@@||", "address=/", "local=/", "server=/", "# "
    names = NAME, "BAD.example", "a_b.c-d.example", "-a.example", "a.1", "example", "localhost.example", "a..example"
    names += "198.51.100.7", "198.51.100.7/24", "198.51.100.7/33", "10.0.0.0/8", "198.51.100.256", "198.51.100.07"
    ends = "", " ", "^", "^$script", "/", "/#", "/##", "/0.0.0.0", "/::", " # why", " # a##b", "#x", " b.example", "."
    ends += (" ; SBL1",)
    for line in map("".join, itertools.product(starts, names, ends)):
        results = []
        for blocks in [f"{BAD}\n{line}\n"], [f"{BAD}\n", f"{line}\n"]:
            file = ListFile(None)
            found = [map(Name, each) if isinstance(each, list) else [each] for each, _ in file._text(blocks)]
            results.append(([*itertools.chain(*found)], file.skipped))
        assert results[0] == results[1], line


def test_a_long_list_keeps_every_line_and_its_exceptions(tmp_path):
    names = [f"host{number}.example" for number in range(30_000)]
    lines = "http://host7.example/x", *(f"0.0.0.0 {name}" for name in names), "@@||host8.example^", "junk", NAME
    index = indexed(tmp_path, "\r\n".join(lines))
    assert str(index) == "30,003 listed, 1 line skipped"
    assert [name for name in (*names, NAME, "www.host7.example") if not index.domain(name)] == ["host8.example"]


def test_packed_lists(tmp_path):
    (tmp_path / "zip").mkdir()
    with zipfile.ZipFile(tmp_path / "full.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("full.csv", THREATFOX)
    assert indexed(tmp_path / "zip", (tmp_path / "full.zip").read_bytes()).address(BAD).label == "Mirai"
    assert str(indexed(tmp_path, gzip.compress(THREATFOX.encode()))) == "2 listed, 1 line skipped"


def test_subdomains_exceptions_and_nested_networks(tmp_path):
    lines = f"||{NAME}^", f"@@||ok.{NAME}^", "http://host.example/x", "bücher.example", "2001:db8::/32", "2001:db8::5"
    index = indexed(tmp_path, "\n".join((*lines, "198.51.100.7/33")))
    assert all(map(index.domain, (f"a.b.{NAME}", "host.example", "xn--bcher-kva.example")))
    assert not any(map(index.domain, (f"www.ok.{NAME}", "www.host.example", "example")))
    assert index.address("2001:db8:ffff::1")
    assert not any(map(index.address, ("2001:db9::", "198.51.100.7")))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<!DOCTYPE html>\nbad.example\n", "web page"),
        (NAME.encode("utf-16"), "UTF-8"),
        (b'[\n{"ip": "203.0.113.9"', "damaged"),
        (b"[" * 100_000, "list"),
        (gzip.compress(THREATFOX.encode())[:-30], "damaged"),
        (b'{"error": "rate limit"}', "no address"),
    ],
    ids=["page", "utf-16", "cut", "deep", "cut-gzip", "error"],
)
def test_what_is_no_list_is_refused(tmp_path, content, cause):
    with pytest.raises(UserError, match=cause):
        indexed(tmp_path, content)


def test_replay_names_a_missing_list(tmp_path):
    (tmp_path / "gateway.toml").write_text(f'[listed_host]\nfiles = "{tmp_path}/gone.txt"')
    capture = Household(tmp_path).save()
    assert "gone.txt: No such file" in refusal("gateway", "replay", capture, "--config", tmp_path / "gateway.toml")


def test_a_changed_list_is_loaded_again_and_a_broken_one_keeps_its_entries(tmp_path):
    path, lists = tmp_path / "list", Lists()
    path.write_text(BAD)
    lists.follow([path])
    wait_until(lambda: lists.address(BAD), "the list", 60)
    path.write_text("")  # as a failed download leaves it
    wait_until(lambda: lists.errors, "the error", 60)
    assert lists.address(BAD)
    path.write_text(NAME)
    wait_until(lambda: lists.domain(NAME) and not lists.errors, "the new list", 60)
    assert not lists.address(BAD)
    lists.follow([])
    wait_until(lambda: not lists.domain(NAME), "the list to go", 60)


def test_a_list_does_not_hide_that_a_host_is_a_controller(tmp_path):
    (tmp_path / "list").write_text(BAD)
    home = Household(tmp_path)
    home.connect(range(10, 400, 30), PLUG, BAD, 6667, b"NICK a\r\n", b"PING :b")
    found = home.blamed({"listed_host": {"files": [tmp_path / "list"]}})
    assert sorted(found) == [("command_and_control", PLUG.mac), ("listed_host", PLUG.mac)]


def test_a_blocked_lookup_is_told_from_a_connection(tmp_path):
    (tmp_path / "threats.csv").write_text(THREATFOX)
    home, resolver, (blocked, sunk, curious, trying) = Household(tmp_path), host(2), map(host, range(40, 44))
    home.come_online(PLUG, LAPTOP)
    home.look_up(8, LAPTOP, "good.example", "198.51.100.1", resolver)
    home.look_up(10, blocked, NAME)
    home.look_up(11, sunk, f"www.{NAME}", "0.0.0.0")
    home.look_up(12, curious, NAME, "203.0.113.50", resolver)
    home.look_up(11.995, resolver, NAME, "203.0.113.50", "198.51.100.53")
    home.connect([13], trying, BAD, 23, answered=False)
    home.look_up(14, PLUG, NAME, "203.0.113.50")
    home.connect([15], PLUG, "203.0.113.50", 443)
    home.look_up(900, PLUG, NAME)
    found = home.incidents({"listed_host": {"files": [tmp_path / "threats.csv"]}})
    assert sorted((record["src_ip"], record["gateway"]["listed"]["outcome"]) for record in found) == [
        (PLUG.ip, "connected"),
        (blocked.ip, "blocked"),
        (sunk.ip, "blocked"),
        (curious.ip, "resolved"),
        (trying.ip, "attempted"),
    ]
    assert home.alerts[0]["alert"]["severity"] == 3
    assert home.alerts[0]["gateway"]["reasons"] == ["threats.csv lists bad[.]example as Mirai"]
