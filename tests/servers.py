"""Real servers on loopback, each started by the tests that use it."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
from pyarrow.fs import S3FileSystem

KEY, SECRET, PASSWORD = "floorwise", "a-test-secret", "pa55-w0rd"


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def running(command, is_ready, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        try:
            deadline = time.monotonic() + 90
            while not is_ready():
                assert process.poll() is None and time.monotonic() < deadline, f"{command[0]} did not start"
                time.sleep(0.3)
            yield
        finally:
            process.send_signal(signal.SIGINT if "postgres" in str(command[0]) else signal.SIGKILL)


@contextmanager
def postgres_server(initdb):
    """Yield the URL of an empty database, which needs a password."""
    user, (port,), programs = "nobody" if os.geteuid() == 0 else None, free_ports(1), Path(initdb).resolve().parent
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        setup = [
            initdb,
            "-D",
            "data",
            "-U",
            "analyst",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
            "-E",
            "UTF8",
            "--locale=C",
            "--no-sync",
        ]
        subprocess.run(setup, check=True, capture_output=True, user=user, cwd=folder)
        ready = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        with running(command, lambda: subprocess.run(ready).returncode == 0, user=user, cwd=folder):
            yield f"postgresql://analyst:{PASSWORD}@127.0.0.1:{port}/postgres"


@contextmanager
def mysql_server(mysqld, mysql):
    """Yield a function that runs SQL in an empty database with MySQL's own client, and returns the rows as text."""
    (port,) = free_ports(1)
    client = [mysql, "--no-defaults", "--host=127.0.0.1", f"--port={port}", "--user=root", "--skip-column-names"]

    def query(sql, character_set="utf8mb4"):
        command = [*client, f"--default-character-set={character_set}", "shop"]
        done = subprocess.run(command, input=sql, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        return [line.split("\t") for line in done.stdout.splitlines()]

    def is_ready():
        return subprocess.run([*client, "--execute=CREATE DATABASE shop"], capture_output=True).returncode == 0

    with tempfile.TemporaryDirectory() as folder:
        server = [mysqld, "--no-defaults", f"--datadir={folder}/data", "--skip-log-bin"]
        if os.geteuid() == 0:
            server.append("--user=root")
        subprocess.run([*server, "--initialize-insecure"], check=True, capture_output=True)
        address = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket", "--mysqlx=OFF"]
        with running([*server, *address], is_ready):
            yield query


@contextmanager
def s3_server(weed):
    """Yield the file system of a store with the bucket ``logs``, and its port. The environment then leads to it
    alone."""
    names = ("master.port", "volume.port", "filer.port", "s3.port")
    ports = dict(zip((*names, *(f"{each}.grpc" for each in names)), free_ports(8), strict=False))
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        for name in [each for each in os.environ if each.startswith("AWS_") or each.lower().endswith("_proxy")]:
            patch.delenv(name)
        settings = {
            "ACCESS_KEY_ID": KEY,
            "SECRET_ACCESS_KEY": SECRET,
            "REGION": "us-east-1",
            "DEFAULT_REGION": "us-east-1",
            "EC2_METADATA_DISABLED": "true",
        }
        settings |= {
            "ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
            "CONFIG_FILE": os.devnull,
            "SHARED_CREDENTIALS_FILE": os.devnull,
        }
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        identity = {
            "name": KEY,
            "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        system = S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region="us-east-1",
            endpoint_override=settings["ENDPOINT_URL"],
            allow_bucket_creation=True,
            request_timeout=60,  # the first write waits for the server to make its volumes
        )

        def is_ready():
            with suppress(OSError), socket.create_connection(("127.0.0.1", ports["s3.port"])):
                system.create_dir("logs")
                with system.open_output_stream("logs/ready") as stream:
                    stream.write(b"ready")
                system.delete_file("logs/ready")
                return True

        command = [
            weed,
            "server",
            "-s3",
            "-s3.config=s3.json",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.volumeSizeLimitMB=500",
            "-volume.max=20",
        ]
        with running(
            [
                *command,
                "-master.telemetry=false",
                "-s3.port.iceberg=0",
                *(f"-{name}={port}" for name, port in ports.items()),
            ],
            is_ready,
            cwd=folder,
        ):
            yield system, ports["s3.port"]
