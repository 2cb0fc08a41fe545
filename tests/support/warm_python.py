"""Stands in for a Python that has imported torch already, which is most of the cost of a small test.

`serve SOCKET` imports torch and forks for each client. `SOCKET ARGUMENTS...` is such a client, and is what
HANGFUZZ_PYTHON names. It becomes a real Python for anything but a warm parent in the server's environment.
"""

import contextlib
import json
import os
import signal
import socket
import sys

DESCRIPTORS = [0, 1, 2, 3]
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
NOT_READ_BY_TORCH = ("HANGFUZZ_", "PYTEST_", "PYTHONPATH", "PWD", "OLDPWD", "SHLVL", "_")


def may_trace_strangers():
    """The sandbox reads the memory of the server's forks, which are not its descendants."""
    with contextlib.suppress(FileNotFoundError), open("/proc/sys/kernel/yama/ptrace_scope") as scope:
        return int(scope.read()) == 0
    return True


@contextlib.contextmanager
def warm_python(folder):
    """Gives the program for HANGFUZZ_PYTHON."""
    import pathlib
    import subprocess

    if not may_trace_strangers():
        yield sys.executable
        return
    address, program = folder / "socket", folder / "python"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "{__file__}" "{address}" "$@"\n')
    program.chmod(0o755)
    # As a string, since its ranks would take a file's frames for the user's.
    command = [sys.executable, "-c", pathlib.Path(__file__).read_text(), "serve", address]
    environment = os.environ | {"PYTHONHASHSEED": "0"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            yield str(program)
        finally:
            server.kill()


def _settings(environment):
    return {name: value for name, value in environment.items() if not name.startswith(NOT_READ_BY_TORCH)}


def _become(arguments, environment, folder, descriptors):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number, descriptor in zip(DESCRIPTORS, descriptors, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(folder)
    os.environ.update(environment)
    sys.path[1:1] = filter(None, environment.get("PYTHONPATH", "").split(":"))
    sys.orig_argv, sys.argv = [sys.executable, *arguments], ["-c", *arguments[2:]]
    exec(arguments[1], {})


def _serve(address):
    import gc

    settings = _settings(os.environ)
    os.environ.update(ONE_THREAD)
    gc.disable()
    reserved = open(os.devnull)  # noqa: F841, SIM115  It keeps descriptor 3 for the engine's link.
    import sympy  # noqa: F401
    import torch  # noqa: F401

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    server = socket.create_server(address, family=socket.AF_UNIX)
    print("ready", flush=True)
    while True:
        with server.accept()[0] as client:
            request, descriptors, _, _ = socket.recv_fds(client, 1 << 20, len(DESCRIPTORS))
            arguments, environment, folder = json.loads(request)
            if _settings(environment) != settings:
                client.send(b"no")
            elif os.fork() == 0:
                server.close()
                client.set_inheritable(True)  # The client ends when this process does, also after an exec.
                _become(arguments, environment, folder, descriptors)
                os._exit(1)
        for descriptor in descriptors:
            os.close(descriptor)


def _ask(address, *arguments):
    if "hangfuzz._launch.parent " in arguments[1]:
        with socket.socket(socket.AF_UNIX) as link:
            link.connect(address)
            request = json.dumps([arguments, dict(os.environ), os.getcwd()])
            socket.send_fds(link, [request.encode()], DESCRIPTORS)
            if not link.recv(2):
                return
    os.execv(sys.executable, [sys.executable, *arguments])


if __name__ == "__main__":
    _serve(sys.argv[2]) if sys.argv[1] == "serve" else _ask(*sys.argv[1:])
