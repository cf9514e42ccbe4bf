"""Real servers on loopback, which last as long as the tests."""

import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

HOST = "127.0.0.1"
_QUICK_TO_START = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m -XX:+UseParallelGC"


class NotInstalledError(Exception):
    pass


def free_port():
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def postgres_programs():
    """Debian keeps the server off the PATH."""
    places = [*os.get_exec_path(), *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)]
    if not (found := shutil.which("initdb", path=os.pathsep.join(map(str, places)))):
        raise NotInstalledError(
            "PostgreSQL is not installed; get it with `apt-get install postgresql` "
            "or `brew install postgresql`"
        )
    return Path(found).resolve().parent


@contextmanager
def postgres():
    """Yields its port. The user postgres needs no password."""
    programs, port = postgres_programs(), free_port()
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "--pgdata", "data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, capture_output=True)

        run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync")
        options = f"-h {HOST} -p {port} -k '' -F -c work_mem=32MB -c jit=off"
        run("pg_ctl", "start", "--log", "log", "--options", options)
        try:
            yield port
        finally:
            run("pg_ctl", "stop", "--mode", "immediate")


@contextmanager
def spark():
    """Yields its port, and the folder of its tables."""
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        raise NotInstalledError(
            "Spark needs Java 17 or later; get it with `apt-get install default-jre-headless` "
            "or `brew install openjdk@21`"
        )
    home, port = Path(find_spec("pyspark").origin).parent, free_port()
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        settings = {
            "spark.connect.grpc.binding.address": HOST,
            "spark.connect.grpc.binding.port": port,
            "spark.driver.memory": "2g",
            "spark.driver.extraJavaOptions": _QUICK_TO_START,
            "spark.sql.shuffle.partitions": 2,
            "spark.sql.warehouse.dir": folder,
            "spark.ui.enabled": "false",
            "spark.log.level": "ERROR",
        }
        command = [home / "bin" / "spark-submit", "--master", "local[2]"]
        command += [f"--conf={name}={value}" for name, value in settings.items()]
        command += "--class", "org.apache.spark.sql.connect.service.SparkConnectServer"
        with subprocess.Popen(
            [*command, "spark-internal"],
            cwd=folder,
            env=os.environ | {"SPARK_HOME": str(home), "SPARK_LOCAL_IP": HOST},
            stdout=log,
            stderr=log,
        ) as server:
            try:
                while not _is_listening(port):
                    assert server.poll() is None, Path(log.name).read_text()
                    time.sleep(0.2)
                yield port, Path(folder)
            finally:
                server.kill()


def _is_listening(port):
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0


class Relay:
    """A way to a port that can be cut."""

    def __init__(self, target):
        self.port, self._target = free_port(), target
        self.mend()

    def mend(self):
        self._sockets = [socket.create_server((HOST, self.port))]
        threading.Thread(target=self._accept, args=[self._sockets], daemon=True).start()

    def cut(self):
        for one in self._sockets:
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)
            one.close()

    def _accept(self, sockets):
        with suppress(OSError):
            while True:
                ends = sockets[0].accept()[0], socket.create_connection((HOST, self._target))
                sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._pass, args=pair, daemon=True).start()

    def _pass(self, source, sink):
        with suppress(OSError):
            while data := source.recv(2**16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
