"""in_namespace.py COMMAND...: runs a command beside some servers, and writes what they got to served.json.

It must be started in a network namespace of its own, where nothing can leave the machine.
"""

import fcntl
import http.server
import json
import socket
import socketserver
import ssl
import struct
import subprocess
import sys
import threading
from pathlib import Path

FAR = "192.0.2.1"  # Reserved for documentation.
SET_FLAGS, SET_ADDRESS, UP = 0x8914, 0x8916, 1
DATA = bytes(range(256)) * 4096
served = []


class Web(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        served.append(f"{self.command} {self.server.server_address[0]} {self.path}")
        body, chunked = DATA if self.command == "GET" else b"stored", self.path == "/chunked"
        self.send_response(200)
        self.send_header(*(("Transfer-Encoding", "chunked") if chunked else ("Content-Length", len(body))))
        self.end_headers()
        self.wfile.write(b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body) if chunked else body)

    do_GET = do_PUT = do_POST = answer

    def log_message(self, *words):
        pass


class Datagrams(socketserver.BaseRequestHandler):
    def handle(self):
        served.append(f"datagram {self.server.server_address[0]}")


def main():
    assert len(Path("/proc/net/route").read_text().splitlines()) <= 1, "this is no fresh namespace"
    with socket.socket() as control:
        fcntl.ioctl(control, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
        address = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(FAR))
        fcntl.ioctl(control, SET_ADDRESS, address)
    places = (FAR, 80), ("127.0.0.1", 8000), ("127.0.0.1", 3128)
    servers = [socketserver.ThreadingTCPServer(place, Web) for place in places]
    servers += [socketserver.UDPServer(place, Datagrams) for place in ((FAR, 8125), ("127.0.0.1", 53))]
    if Path("certificate.pem").exists():
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("certificate.pem", "key.pem")
        servers.append(socketserver.ThreadingTCPServer((FAR, 443), Web))
        servers[-1].socket = context.wrap_socket(servers[-1].socket, server_side=True)
    for server in servers:
        server.daemon_threads, server.handle_error = True, lambda *unused: None
        threading.Thread(target=server.serve_forever, daemon=True).start()
    status = subprocess.call(sys.argv[1:])
    Path("served.json").write_text(json.dumps(served))
    sys.exit(status)


main()
