"""A real PgBouncer on loopback, which gives each transaction any of its sessions."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

from tests.conftest import skip_or_fail
from tests.waiting import free_port, wait_for


@contextmanager
def pgbouncer(postgres):
    """Yields its port."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        skip_or_fail("pooler tests skipped: pgbouncer is not installed")
    port = free_port()
    settings = postgres.folder / f"pgbouncer-{port}.ini"
    settings.write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=driftbell\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\ndefault_pool_size = 4\nserver_round_robin = 1\n"
    )

    def is_listening():
        assert process.poll() is None, "pgbouncer did not start"
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, settings], user=postgres.user) as process:
        try:
            wait_for(is_listening)
            yield port
        finally:
            process.kill()
