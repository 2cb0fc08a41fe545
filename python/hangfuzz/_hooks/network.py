"""Sockets, name lookups and HTTP clients."""

from .registry import Hook

_GUARD, _REPLAY = "guarding the network", "making a request only once"

SENDS = {
    name: Hook(f"socket:socket.{name}", _GUARD) for name in ("connect", "connect_ex", "sendto", "sendmsg")
}
LOOKUPS = [Hook(f"socket:{name}", _GUARD) for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex")]
HTTP_REQUEST = Hook("http.client:HTTPConnection.putrequest", _REPLAY)
HTTP_SEND = Hook("http.client:HTTPConnection.send", _REPLAY)
HTTP_RESPONSE = Hook("http.client:HTTPConnection.getresponse", _REPLAY)
URLLIB3_CONNECT = Hook("urllib3.connection:HTTPSConnection.connect", _REPLAY, lazy=True)
HTTPX_REQUESTS = {
    name: Hook(f"{name}:HTTPTransport.handle_request", _REPLAY, lazy=True) for name in ("httpx", "httpx2")
}
