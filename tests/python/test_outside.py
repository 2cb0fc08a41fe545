"""The network guard. Every run here is in a network namespace that holds only the test's own servers."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from checkout import PROGRAM

from hangfuzz._network.uploads import is_upload

NAMESPACE = ["unshare", "--map-root-user", "--net"]
INSIDE = [*NAMESPACE, sys.executable, Path(__file__).parent / "scripts/in_namespace.py"]


@pytest.fixture
def cli(cli):
    if not shutil.which("unshare") or subprocess.run([*NAMESPACE, "true"], capture_output=True).returncode:
        pytest.skip("this machine gives no network namespace to test the guard in")
    environment = {name: value for name, value in cli.environment.items() if "proxy" not in name.lower()}
    cli.environment = {**environment, "HF_HOME": str(cli.folder / "hub"), "HF_ENDPOINT": "http://192.0.2.1"}
    cli.start = lambda *words, **options: subprocess.Popen(
        [*INSIDE, PROGRAM, *words], cwd=cli.folder, env=cli.environment, text=True, **options
    )
    return cli


def served(cli):
    return Counter(json.loads((cli.folder / "served.json").read_text()))


def test_only_loopback_is_reached_and_each_refusal_names_its_line(cli):
    cli.environment["https_proxy"] = "http://localhost:3128"
    cli.script(
        """
import _socket, contextlib, socket, subprocess, urllib.request
attempt, far = contextlib.suppress(OSError), "192.0.2.1"
def native(kind=socket.SOCK_STREAM): return _socket.socket(socket.AF_INET, kind)
if rank == 0:
    assert urllib.request.urlopen("http://localhost:8000/near").read()
    with attempt: socket.getaddrinfo("data.invalid", 80)
    with attempt: native().connect((far, 80))
    with attempt: native(socket.SOCK_DGRAM).sendto(b"x", (far, 8125))
    with attempt: native(socket.SOCK_DGRAM).sendmsg([b"x"], [], 0, (far, 8125))
    with attempt: native(socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", 53))
    with attempt: native().connect(("127.0.0.1", 3128))
    subprocess.call([sys.executable, "-Sc", f"import socket; socket.create_connection(({far!r}, 80))"])
    assert os.environ["WANDB_MODE"] == "offline" and os.environ["HF_HUB_OFFLINE"] == "1"
    urllib.request.urlopen(f"http://{far}/checkpoint", b"weights")
dist.barrier()
"""
    )
    ending = cli("run", "train.py")
    assert served(cli) == {"GET 127.0.0.1 /near": 1}
    assert (ending.status, ending.result["verdict"]) == (3, "inconclusive"), ending.out + ending.err
    assert "train.py:16" in ending.out and "--allow-network" in ending.result["inconclusive"][0]["summary"]
    assert {note.partition(";")[0].replace(" hangfuzz refused", "") for note in ending.result["notes"]} == {
        "train.py:8: a connection to data.invalid",
        "train.py:9: a connection to 192.0.2.1:80",
        "train.py:10: a connection to 192.0.2.1:8125",
        "train.py:11: a connection to 192.0.2.1:8125",
        "train.py:12: a name lookup",
        "train.py:13: a connection to the proxy at 127.0.0.1:3128",
        "train.py:14: a connection to 192.0.2.1:80",
        "train.py:16: a connection to 192.0.2.1:80",
    }


def test_later_runs_neither_download_nor_upload_but_still_race_on_the_file(cli):
    cli.script(
        """
import urllib.request, uuid
if rank == 0:
    upload = urllib.request.Request(f"http://192.0.2.1/{uuid.uuid4()}", b"weights", method="PUT")
    assert urllib.request.urlopen(upload).read() == b"stored"
dist.barrier()
if not os.path.exists("data.bin"):
    if rank == 0:
        urllib.request.urlretrieve("http://192.0.2.1/data", "data.bin")
    dist.barrier()
assert open("data.bin", "rb").read() == bytes(range(256)) * 4096
dist.all_reduce(torch.ones(1))
"""
    )
    ending = cli("fuzz", "--allow-network", "--backend", "gloo", "--runs", 8, "train.py")
    assert 11 in ending.lines() and ending.finding["kind"] == "mismatch"
    assert ending.result["runs"] == 8
    assert sorted(request.split()[0] for request in served(cli).elements()) == ["GET", "PUT"]


@pytest.mark.long
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_usual_clients_are_recorded(cli, scheme):
    subject = "-subj /CN=far -addext subjectAltName=IP:192.0.2.1"
    make = f"openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem {subject}"
    subprocess.run(make.split(), cwd=cli.folder, check=True, capture_output=True)
    cli.environment |= dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"), "certificate.pem")
    cli.script(
        """
import hangfuzz, httpx2, requests, socket, subprocess
data, url = bytes(range(256)) * 4096, sys.argv[1] + "://192.0.2.1"
if rank == 0:
    with requests.Session() as session:
        assert session.get(url + "/plain").content == session.get(url + "/chunked").content == data
        assert session.post(url + "/requests", data=b"weights").text == "stored"
        wanted = len(data) if hangfuzz.vary("reads_all", False) else 10
        assert session.get(url + "/part", stream=True).raw.read(wanted) == data[:wanted]
    assert httpx2.get(url + "/httpx").content == data
    assert httpx2.put(url + "/httpx", content=b"weights").text == "stored"
    socket.create_connection(("192.0.2.1", 80)).close()
    subprocess.run(["./scp", "train.py", "far:"], check=True)
dist.barrier()
"""
    )
    cli.write(
        "scp", f"#!{sys.executable}\nimport urllib.request as r; r.urlopen('http://192.0.2.1/scp', b'x')"
    )
    (cli.folder / "scp").chmod(0o755)
    ending = cli(
        "fuzz", "--allow-network", "--backend", "gloo", "--runs", 10, "--jobs", 2, "train.py", scheme
    )
    ending.assert_ok()
    requests = {request.replace(" 192.0.2.1", ""): count for request, count in served(cli).items()}
    once = "GET /plain", "GET /chunked", "POST /requests", "GET /httpx", "PUT /httpx", "POST /scp"
    assert requests == {**dict.fromkeys(once, 1), "GET /part": 2}
    unrecorded = [note.split(":")[1] for note in ending.result["notes"] if "cannot be recorded" in note]
    assert unrecorded == ["13"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("flags", "line"),
    [
        ([], "import huggingface_hub; huggingface_hub.hf_hub_download('some/model', 'config.json')"),
        ([], "import transformers; transformers.AutoConfig.from_pretrained('some/model')"),
        (["--no-sandbox"], "import socket; socket.create_connection(('192.0.2.1', 80))"),
        ([], "import subprocess; subprocess.run(['bash', '-c', ': > /dev/tcp/192.0.2.1/80'], check=True)"),
        ([], "import socket\nwhile socket.socket().connect_ex(('192.0.2.1', 80)): time.sleep(1)"),
    ],
)
def test_a_script_that_needs_the_network_is_told_how_to_get_it(cli, flags, line):
    cli.script(line)
    ending = cli("run", *flags, "train.py")
    assert ending.status == 3, ending.out + ending.err
    assert "--allow-network" in ending.result["inconclusive"][0]["summary"]
    assert f"train.py:{3 + line.count(chr(10))}" in ending.out
    assert not served(cli)


@pytest.mark.long
def test_a_tracker_that_is_told_to_be_online_stays_offline(cli):
    pytest.importorskip("wandb")
    cli.environment["WANDB_BASE_URL"] = "http://192.0.2.1"
    cli.script(
        """
        import concurrent.futures, wandb
        for clock in (time.time, time.monotonic):  # wandb's timeouts pass between threads.
            start = clock()
            assert 0 <= concurrent.futures.ThreadPoolExecutor().submit(clock).result() - start < 60
        if rank == 0:
            wandb.login(key="0" * 40)
            with wandb.init(project="test", mode="online") as run:
                run.log({"loss": 1})
                assert run.disabled and run.summary["loss"] == 1 and os.path.isdir(run.dir)
        """
    )
    cli("run", "--allow-network", "train.py").assert_ok()
    assert not served(cli)


@pytest.mark.parametrize(
    ("command", "uploads"),
    [
        ("aws s3 sync . s3://bucket/run", True),
        (["rsync", "-a", ".", "me@host:runs"], True),
        ("curl -T . http://host/", True),
        ("aws s3 sync s3://bucket/data .", False),
        ("curl -O http://host/data", False),
        ("scp . host: && touch done", False),
    ],
)
def test_an_upload_is_told_from_a_download(command, uploads):
    assert is_upload(command) is uploads
