"""The real MONAI Label server, on a free port of this machine."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from monailabel.client import MONAILabelClient


@contextmanager
def server(runs, studies, results):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("clinical-bundles"), "serve", *runs, "--studies", studies, "--port", port]
    with subprocess.Popen(list(map(str, command))) as process:
        client = MONAILabelClient(f"http://127.0.0.1:{port}", str(results))
        try:
            for _ in range(600):
                assert process.poll() is None, "the server has ended"
                with suppress(ConnectionError):
                    client.info()
                    break
                time.sleep(0.2)
            yield client, process
        finally:
            process.terminate()
