"""The real MONAI Label server and a real PACS, on free loopback ports."""

import csv
import io
import json
import os
import re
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


def _isolated(command_for, **settings):
    """Start a server that listens on all interfaces in a network namespace. Gives it and its port on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        relay = [sys.executable, Path(__file__).with_name("relay.py"), listener.fileno(), port]
        command = ["unshare", "--net", "--map-root-user", *relay, *command_for(port)]
        return subprocess.Popen(list(map(str, command)), pass_fds=[listener.fileno()], **settings), port


@contextmanager
def orthanc(folder, files=()):
    """Debian's Orthanc with these DICOM files, keeping its data in ``folder``. Gives its DICOMweb address.

    It wants PACS_USER and PACS_PASSWORD.
    """
    assert ORTHANC.is_dir(), "run `make .venv/orthanc/usr/sbin/Orthanc`"
    folder.mkdir(parents=True, exist_ok=True)

    def command_for(port):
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
        return [ORTHANC / "sbin" / "Orthanc", f"--logfile={folder / 'orthanc.log'}", config]

    process, port = _isolated(command_for)
    with process, requests.Session() as session:
        address, session.auth = f"http://127.0.0.1:{port}", (PACS_USER, PACS_PASSWORD)
        try:
            for _ in range(600):
                assert process.poll() is None, "Orthanc has ended"
                with suppress(requests.ConnectionError):
                    session.get(f"{address}/system")
                    break
                time.sleep(0.1)
            for file in files:
                session.post(f"{address}/instances", file.read_bytes()).raise_for_status()
            yield f"{address}/dicom-web"
        finally:
            process.terminate()


@contextmanager
def server(runs, studies, results, *options):
    """Gives a client at the address that the server prints, and the process.

    With a ``--host`` it runs in a network namespace, where no other machine reaches it.
    """
    login = {"CLINICAL_BUNDLES_PACS_USER": PACS_USER, "CLINICAL_BUNDLES_PACS_PASSWORD": PACS_PASSWORD}
    command = [Path(sys.executable).with_name("clinical-bundles"), "serve", *runs, "--studies", studies, *options]
    settings = {"stdout": subprocess.PIPE, "text": True, "env": os.environ | login}
    if "--host" in options:
        process, _ = _isolated(lambda port: [*command, "--port", port], **settings)
    else:
        process = subprocess.Popen([*map(str, command), "--port", "0"], **settings)
    with process:
        try:
            printed = next((line for line in process.stdout if "3D Slicer" in line), "")
            assert printed, "the server has ended"
            address = re.sub(r"//[^:]+", "//127.0.0.1", printed.split()[-1])
            yield MONAILabelClient(address, str(results)), process
        finally:
            process.terminate()


def manifest_of(client, model):
    """The cases as the server would train on them, with those that have no labels."""
    response = requests.get(f"{client.get_server_url()}/viewer/manifest", {"model": model}, timeout=60)
    return list(csv.DictReader(io.StringIO(response.text))) if response.ok else []
