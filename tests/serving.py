"""The real MONAI Label server and a real PACS, on free loopback ports."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import requests
from monailabel.client import MONAILabelClient

ORTHANC = Path(sys.prefix, "orthanc", "usr")
PACS_USER, PACS_PASSWORD = "reader", "p@ss:word"


def wait_for(process, ask):
    for _ in range(1200):
        assert process.poll() is None, "the server has ended"
        with suppress(ConnectionError, requests.ConnectionError):
            return ask()
        time.sleep(0.1)
    raise TimeoutError("the server does not answer")


@contextmanager
def orthanc(folder, files=()):
    """Debian's Orthanc with these DICOM files, keeping its data in ``folder``. Gives its DICOMweb address.

    It wants PACS_USER and PACS_PASSWORD. It listens on all interfaces, so it gets a network namespace of its own.
    """
    assert ORTHANC.is_dir(), "run `make .venv/orthanc/usr/sbin/Orthanc`"
    folder.mkdir(parents=True, exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        settings = {
            "StorageDirectory": str(folder),
            "IndexDirectory": str(folder),
            "SyncStorageArea": False,
            "Plugins": [str(ORTHANC / "share" / "orthanc" / "plugins" / "libOrthancDicomWeb.so")],
            "HttpPort": port,
            "RemoteAccessAllowed": False,
            "DicomServerEnabled": False,
            "AuthenticationEnabled": True,
            "RegisteredUsers": {PACS_USER: PACS_PASSWORD},
        }
        (config := folder / "orthanc.json").write_text(json.dumps(settings))
        relay = [sys.executable, Path(__file__).with_name("relay.py"), listener.fileno(), port]
        program = [ORTHANC / "sbin" / "Orthanc", f"--logfile={folder / 'orthanc.log'}", config]
        command = map(str, ["unshare", "--net", "--map-root-user", *relay, *program])
        process = subprocess.Popen(list(command), pass_fds=[listener.fileno()])
    with process, requests.Session() as session:
        address, session.auth = f"http://127.0.0.1:{port}", (PACS_USER, PACS_PASSWORD)
        try:
            wait_for(process, lambda: session.get(f"{address}/system"))
            for file in files:
                session.post(f"{address}/instances", file.read_bytes()).raise_for_status()
            yield f"{address}/dicom-web"
        finally:
            process.terminate()


@contextmanager
def server(runs, studies, results):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("clinical-bundles"), "serve", *runs, "--studies", studies, "--port", port]
    with subprocess.Popen(list(map(str, command))) as process:
        client = MONAILabelClient(f"http://127.0.0.1:{port}", str(results))
        try:
            wait_for(process, client.info)
            yield client, process
        finally:
            process.terminate()
