"""Stands in for a Python from whose torch one name has gone, so that each try need not import torch again.

`serve SOCKET` imports torch, prints the required hooks, and forks for each client. Run with other arguments,
as HANGFUZZ_PYTHON, it is such a client, and REMOVED names the target.
"""

import contextlib
import json
import os
import socket
import sys


def remove(target):
    module, _, path = target.partition(":")
    names = path.split(".")
    owner = importlib.import_module(module)
    if len(names) == 2:
        kind = getattr(owner, names[0])
        with contextlib.suppress(AttributeError, TypeError):
            delattr(kind, names[1])
        if not hasattr(kind, names[1]):
            return
    delattr(owner, names[0])  # A class that would only inherit the name goes whole.


def serve(address):
    from hangfuzz._launch import parent, rank_main  # noqa: F401

    if os.fork() == 0:  # Listing them patches torch.
        from hangfuzz._hooks.registry import HOOKS
        from hangfuzz._rank import Job, Rank

        rank_main.install(Rank(Job(gpus=2, steps=9, short_epochs=9, shrink_model=True, allow_network=True)))
        required = [
            name for name, hook in HOOKS.items() if hook.is_required and not hook.is_lazy and hook._is_patched
        ]
        print(json.dumps(required), flush=True)
        os._exit(0)
    os.wait()
    with socket.create_server(address, family=socket.AF_UNIX) as server:
        print("ready", flush=True)
        while True:
            client, _ = server.accept()
            request, descriptors, _, _ = socket.recv_fds(client, 1 << 20, 1)
            if os.fork() == 0:
                kept = os.dup(client.fileno())  # noqa: F841  The client ends when this process does.
                server.close(), client.close()
                os.dup2(descriptors[0], 3)
                sys.argv, environment = json.loads(request)
                os.environ.update(environment)
                remove(environment["REMOVED"])
                parent.main()
            client.close(), os.close(descriptors[0]), os.wait()


if sys.argv[1] == "serve":
    import importlib

    import torch._dynamo  # noqa: F401
    import torch.distributed.fsdp  # noqa: F401

    serve(sys.argv[2])
else:
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(os.environ["SERVER"])
        socket.send_fds(link, [json.dumps([["-c", *sys.argv[4:]], dict(os.environ)]).encode()], [3])
        os.close(3)
        link.recv(1)
