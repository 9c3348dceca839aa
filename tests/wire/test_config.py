"""Configs that are wrong, and configs that are right but spelled as people spell them."""
import os

import pytest

from harness import ROOT, UROCE

# If it got as far as starting, a config with this in it would make a file and a folder.
GOOD = """\
[[mr]]
name = "first"
size = 4096
rkey = 7
file = "first.bin"
[[qp]]
name = "one"
qpn = 17
mr = "first"
metadata_dir = "metadata"
"""
MR = '[[mr]]\nname = "m"\n'
QP = '[[qp]]\nname = "q"\n'
LISTEN = '[[listen]]\nname = "l"\nport = 1\n'

# The fault is on the last line of each.
BAD = {
    "unknown key": (QP + "psn_chek = 1", 'unknown key "psn_chek"', 'Did you mean "psn_check"'),
    "unknown table": ("[ports]", 'unknown key "ports"', '"port"'),
    "key in the wrong table": (QP + 'icrc = "ignore"', 'unknown key "icrc" in [[qp]]'),
    "key of another table": (QP + "rkey = 1", "It is a key of [[mr]]. The keys are: type"),
    "long key": (QP + "k" * 2**23 + " = 1", f'unknown key "{"k" * 100}..." in [[qp]]'),
    "not TOML": (QP + "type rc", "not valid TOML", "expected '='"),
    "unclosed string": (QP + 'type = "rc', "not valid TOML", "string"),
    "no-break space": (QP + "psn\u00a0= 1", "no-break space"),
    "Markdown fence": ("```", "Markdown"),
    "curly quotes": (QP + "type = \u201crc\u201d", "curly quotes"),
    "key of many parts": ("a." * 40000 + "a = 1", "too many parts", "the limit is 16"),
    "key of many quoted parts": ("'#' . \"\\\"\"." * 20000 + "a = 1", "too many parts"),
    "heading of many parts": (f"[{'a.' * 40000}a]", "too many parts"),
    "list heading of many parts": (f"[[{'a.' * 40000}a]]", "too many parts"),
    "inner key of many parts": (f"a = [{{b = 1, {'a.' * 40000}a = 1}}]", "too many parts"),
    "many parts after long strings": (
        f"a = {{b = '''\n'''', c = \"\"\"\n\"\"\"\"\", {'a.' * 40000}a = 1}}", "too many parts"),
    "deep arrays": ("a = " + "[" * 40000 + "]" * 40000, "too many brackets", "the limit is 16"),
    "deep inline tables": ("a = " + "{a = " * 40000 + "1" + "}" * 40000, "too many brackets"),
    "idle time with no unit": (LISTEN + "reclaim_after = 60", "with its unit", '"never"'),
    "no idle time": (LISTEN + 'reclaim_after = "0s"', "above 0"),
    "key twice": (QP + "psn = 1\npsn = 2", "psn"),
    "string for a number": (QP + 'psn = "soon"', 'psn is "soon"'),
    "boolean for a number": (QP + "psn = true", "must be a number, not a boolean"),
    "number for a string": (QP + "type = 1", "must be a string"),
    "numbers for a list": (QP + "access = [1]", "list of strings"),
    "fraction": (QP + "psn = 1.5", "whole number"),
    "negative": (QP + "psn = -1", "from 0 to 16777215"),
    "PSN above 24 bits": (QP + "psn = 0x1000000", "from 0 to 16777215"),
    "reserved QPN": (QP + "qpn = 1", "from 2 to"),
    "duplicate QPN": (QP + "qpn = 0x11", "duplicate qpn", "config.toml:8"),
    "duplicate rkey": (MR + "size = 8\nrkey = 7", "duplicate rkey", "config.toml:4"),
    "duplicate name": ('[[qp]]\nname = "one"', "duplicate name", "config.toml:7"),
    "duplicate folder": (QP + 'metadata_dir = "./metadata/"', "duplicate metadata_dir"),
    "no name": ("[[qp]]", '"name" is missing'),
    "unknown choice": (QP + 'type = "xrc"', "rc, uc, ud"),
    "unknown right": (QP + 'access = ["writ"]', '"writ"'),
    "unknown region": (QP + 'mr = "second"', "no [[mr]] has that name", 'are: "first"'),
    "odd MTU": (QP + "mtu = 1500", "256, 512, 1024, 2048 or 4096"),
    "empty region": (MR + "size = 0", "above 0"),
    "unknown unit": (MR + 'size = "1 parsec"', "1MiB"),
    "region above the limit": (MR + 'size = "2TiB"', "too large", "1 TiB"),
    "misaligned region": (MR + "size = 8\naddr = 4", "multiple of 8"),
    "region that wraps": (MR + 'size = 16\naddr = "0xfffffffffffffff8"', "64-bit"),
    "file is a folder": (MR + 'size = 8\nfile = "."', "not a regular file"),
    "folder is a file": (QP + 'metadata_dir = "config.toml"', "not a folder"),
    "missing interface": ('[port]\niface = "eth9"', 'no interface "eth9"', "lo"),
    "unknown driver": ('[port]\nvdev = "net_nothing0"', "net_nothing0"),
    "two ports": ('[port]\niface = "lo"\nvdev = "net_null0"', "only one of"),
    "bad address": ('[port]\nip = ["192.168.3.300/24"]', "192.168.3.300/24"),
    "bad MAC": ('[port]\nmac = "06:06"', "MAC address"),
    "too many lcores": ("[daemon]\nlcores = 17", "from 1 to 16"),
    "rate in bytes": ('[switch]\nrate = "125MB/s"', "counts bytes", '"1Gb/s"', '"125Mb/s"'),
    "rate with no unit": ("[port]\nrate = 1000", "with its unit", "1kb/s to 1Tb/s"),
    "rate above the limit": ('[switch]\nrate = "2Tb/s"', "1kb/s to 1Tb/s"),
    "negative rate": ('[switch]\nrate = "-1Gb/s"', 'rate is "-1Gb/s"'),
    "delay with no unit": ("[switch]\ndelay = 5", "with its unit"),
    "delay above the limit": ('[switch]\ndelay = "2s"', "up to 1s"),
    "buffer below a frame": ('[switch]\nbuffer = "4KiB"', "largest frame", "4352"),
    "buffer above the limit": ('[switch]\nbuffer = "1GiB"', "too large"),
    "number for a boolean": ("[switch]\nlossless = 0", "must be true", "or false"),
    "min above max": ('[switch.ecn]\nmax = "8K"\nmin = "9K"', "min is 9 KiB", "max, which is 8"),
    "min above the buffer": ('[switch]\necn = {min = "1M"}', "buffer of 256 KiB", "ecn = false"),
    "percentage with no sign": ("[switch]\necn = {probability = 20}", '"20%"'),
    "string for a table": ('[switch]\necn = "20%"', "a table such as"),
    "unknown inner key": ("[switch]\necn = {kmin = 1}", '"kmin" in ecn', 'Did you mean "min"'),
    "unknown recovery": ('[port]\nrecovery = "sack"', "selective, go-back-n"),
}


def refused(host, folder, text):
    """What `serve` says of a config; it must exit 2 and leave the folder alone."""
    path = folder / "config.toml"
    path.write_text(text)
    result = host.uroce("serve", "--config", path, status=2)
    assert result.stdout == ""
    assert list(folder.iterdir()) == [path]
    return result.stderr.splitlines()[-1].replace(f"{folder}/", "")


@pytest.fixture(scope="module")
def host(module_network):
    return module_network.host()


@pytest.mark.parametrize("case", BAD)
def test_a_bad_config_exits_2_with_file_line_and_cause(host, tmp_path, case):
    tail, *causes = BAD[case]
    message = refused(host, tmp_path, GOOD + tail + "\n")
    assert message.startswith(f"uroce: config.toml:{len((GOOD + tail).splitlines())}: ")
    assert all(cause in message for cause in causes), message


@pytest.mark.parametrize("table, written, meant", [
    ("qp", "rq_psn", "psn"), ("qp", "peer_psn", "psn"), ("qp", "pns", "psn"), ("qp", "PSN", "psn"),
    ("qp", "qp_num", "qpn"), ("qp", "dest_qp_num", "peer_qpn"), ("qp", "remote-ip", "peer_ip"),
    ("qp", "path_mtu", "mtu"), ("qp", "qp_access_flags", "access"), ("qp", "qp_type", "type"),
    ("qp", "dest_rd_atomic", "max_dest_rd_atomic"), ("qp", "metadata", "metadata_dir"),
    ("mr", "length", "size"), ("mr", "remote_address", "addr"), ("mr", "r_key", "rkey"),
    ("port", "interface", "iface"), ("port", "mac_address", "mac"),
    ("listen", "maxconnection", "max_connections"),
    ("qp", "sq_psn", "send_psn"), ("qp", "retry_count", "retry_cnt"),
    ("qp", "sl", None), ("qp", "hop_limit", None), ("mr", "fill_with", None)])
def test_an_unknown_key_gets_the_one_meant_or_else_all(host, tmp_path, table, written, meant):
    message = refused(host, tmp_path, f"[{table}]\n{written} = 1")
    assert (f'Did you mean "{meant}"?' if meant else "The keys are: ") in message


@pytest.mark.parametrize("line, value", [
    ("addr = {}", "0xffff888012340000"), ("addr = {}", "18446612682375692288"),
    ("size = {}", "64KiB"), ("size={}  # a comment", "1.5 GB"), ("rkey = {}", "0X1234"),
    ("access = {}", "write, read"), ('access = [\n"write", {}]', "read"),
    ("port = {{mtu = 1500, ip = {}}}", "192.168.3.3/24"), ("mac = {}", "06:06:06:06:06:06"),
    ("vdev = {}", "net_pcap0,iface=eth0"), ("file = {}", "../a.bin"), ("for = {}", "10ms")])
def test_a_value_that_needs_quotes_is_shown_in_them(host, tmp_path, line, value):
    text = MR + line.format(value)
    assert refused(host, tmp_path, text + "\r\n") == (
        f'uroce: config.toml:{len(text.splitlines())}: not valid TOML: '
        f'put {value} in quotes: "{value}"')


def test_an_address_above_63_bits_is_taken_in_quotes(network, host):
    daemon = network.daemon(host, config=MR + 'size = "64KiB"\naddr = "0xffff888012340000"')
    [region] = daemon.status()["mrs"]
    assert (region["addr"], region["size"]) == (0xffff888012340000, 65536)


def test_dots_and_brackets_in_strings_and_comments_are_not_nesting(network, host):
    name = "a.[{" * 20
    config = f"""# {name} it's\n[[qp]]\nname = "\\"{name}"\npd = '''\n{name}'''  # {name}"""
    [qp] = network.daemon(host, config=config).status()["qps"]
    assert qp["name"] == '"' + name


def test_line_ends_of_cr_alone_are_named(host, tmp_path):
    assert "config.toml:1: not valid TOML: a line ends in CR alone" in refused(
        host, tmp_path, GOOD.replace("\n", "\r"))


def test_a_region_larger_than_its_file_system_is_refused(host, tmp_path):
    free = os.statvfs(tmp_path)
    size = free.f_bavail * free.f_frsize + 2**33
    message = refused(host, tmp_path, GOOD + MR + f'file = "big.bin"\nsize = {size}')
    assert "config.toml:14: " in message and "too large" in message


def test_a_region_larger_than_the_memory_to_be_had_is_refused(host, tmp_path):
    (tmp_path / "config.toml").write_text(GOOD + MR + 'size = "64GiB"')
    result = host.run("prlimit", f"--as={2**34}", UROCE, "serve", "-c", tmp_path / "config.toml",
                      status=2)
    assert "config.toml:13: the region is too large" in result.stderr


@pytest.mark.parametrize("text, words", [
    ("".join(f'[[qp]]\nname = "{n}"\n' for n in range(16385)), "the limit is 16384"),
    ("".join(f'[[mr]]\nname = "{n}"\nsize = 8\n' for n in range(16385)), "the limit is 16384"),
    ("".join(f"a{n}.b = 1\na{n}.c = 1\n" for n in range(500000)), "the limit is 65536"),
    ("".join(f"[[a{n}]]\n[[a{n}]]\n" for n in range(500000)), "the limit is 65536"),
    ("#" * (16 << 20) + "\n", "the limit of 16 MiB")],
    ids=["QPs", "regions", "dotted keys", "headings", "bytes"])
def test_a_config_past_a_limit_is_told_the_limit(host, tmp_path, text, words):
    assert words in refused(host, tmp_path, text)


def test_a_config_at_the_limits_starts(network, host):
    config = "".join(f'[[qp]]\nname = "{n}"\n[[mr]]\nname = "{n}"\nsize = 8\n'
                     for n in range(16384))
    status = network.daemon(host, config=config).status()
    assert len({qp["qpn"] for qp in status["qps"]}) == 16384
    assert len({region["rkey"] for region in status["mrs"]}) == 16384


@pytest.mark.parametrize("name, words", [("absent.toml", "No such file"), (".", "directory")])
def test_a_config_that_cannot_be_read_is_named(host, name, words):
    assert words in host.uroce("serve", "--config", ROOT / name, status=2).stderr


PLAIN = """\
[port]
ip = ["192.168.3.3/24"]
mac = "06:06:06:06:06:0a"
icrc = "warn"
[[mr]]
name = "m"
size = 1048576
addr = 0x10000000
rkey = 0x1234
access = ["write", "read"]
[[qp]]
name = "q"
type = "uc"
qpn = 0x11
psn = 100
mtu = 4096
"""


def respelled(*pairs):
    text = PLAIN
    for old, new in zip(pairs[::2], pairs[1::2]):
        assert old in text
        text = text.replace(old, new)
    return text.encode()


SAVED = {
    "BOM and CRLF": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": PLAIN.replace("\n", "\r\n").encode("utf-16"),
    "tabs, comments and no last newline": respelled(" = ", "\t=\t", "\n", "  # größe\n").strip(),
    "1M, 4K": respelled("1048576", '"1M"', "4096", '"4K"'),
    "1 MiB": respelled("1048576", '"1 MiB"'),
    "1024kb": respelled("1048576", '"1024kb"'),
    "capitals": respelled('"uc"', '"UC"', '"warn"', '"Warn"', '"write"', '"WRITE"', ":0a", ":0A"),
    "decimal": respelled("0x1234", "4660", "0x11", "17", "0x10000000", "268_435_456"),
    "numbers in quotes": respelled("0x1234", '"0X1234"', "0x11", '"17"', "1048576", '"0x100000"'),
    "no prefix length": respelled("/24", ""),
    "no lists": respelled('["192.168.3.3/24"]', '"192.168.3.3/24"',
                          '["write", "read"]', '"write, read"'),
    "single brackets": respelled("[[", "[", "]]", "]"),
    "MAC with dashes": respelled("06:06:06:06:06:0a", "06-06-06-06-06-0A"),
}


def meaning(network, host, data):
    path = network.folder / "saved.toml"
    path.write_bytes(data)
    daemon = network.daemon(host, "--config", path)
    status = daemon.status()
    daemon.stop()
    return {key: status[key] for key in ("ports", "qps", "mrs")}


@pytest.fixture(scope="module")
def plain(module_network, host):
    return meaning(module_network, host, PLAIN.encode())


def test_a_plain_config_means_what_it_says(plain):
    [port], [qp], [region] = plain.values()
    assert (port["addresses"][0], port["mac"], port["icrc"]) == (
        "192.168.3.3/24", "06:06:06:06:06:0a", "warn")
    assert (qp["type"], qp["qpn"], qp["expected_psn"], qp["mtu"]) == ("UC", 0x11, 100, 4096)
    assert (region["size"], region["addr"], region["rkey"], region["access"]) == (
        2**20, 0x10000000, 0x1234, ["write", "read"])


@pytest.mark.parametrize("case", SAVED)
def test_a_config_as_people_save_it_reads_the_same(network, host, plain, case):
    assert meaning(network, host, SAVED[case]) == plain


def test_a_qp_needs_only_its_name(network, host):
    qp = network.daemon(host, config=QP).qp("q")
    assert (qp["type"], qp["state"], qp["mtu"], qp["max_dest_rd_atomic"], qp["expected_psn"]) == (
        "RC", "RTS", 1024, 16, 0)
    assert (qp["peer_ip"], qp["peer_qpn"], qp["access"]) == (
        None, qp["qpn"], ["write", "read", "atomic", "flush"])


def test_a_flag_wins_over_the_config(network, host):
    config = '[daemon]\nlcores = 2\n[port]\niface = "absent"\nip = "10.0.0.1"'
    status = network.daemon(host, "--vdev", "net_null0", "--ip", "10.9.9.9/8", "--lcores", 1,
                            config=config).status()
    assert (status["lcores"], status["ports"][0]["addresses"][0]) == (1, "10.9.9.9/8")
