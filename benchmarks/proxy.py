"""An HTTP proxy on loopback, which counts what a real server sends and can answer in its place."""

import threading
from collections.abc import Callable
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]
    forward: Callable[[], Answer]
    sent: int = 0
    """The bytes in the body of its answer."""


@dataclass
class Proxy:
    url: str = ""
    requests: list[Request] = field(default_factory=list)
    answer: Callable[[Request], Answer | None] = lambda request: request.forward()
    """None drops the connection."""

    def downloaded(self, prefix):
        return sum(request.sent for request in self.requests if request.path.startswith(prefix))


@contextmanager
def proxy_to(connect: Callable[[], HTTPConnection] | None):
    """Yield a proxy for the server that `connect` reaches. Headers pass unchanged, so signatures stay valid."""
    proxy = Proxy()

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))

            def forward():
                with closing(connect()) as server:
                    server.request(self.command, self.path, body or None, dict(self.headers))
                    response = server.getresponse()
                    return Answer(response.status, response.read(), dict(response.headers))

            request = Request(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, forward)
            proxy.requests.append(request)
            if (answer := proxy.answer(request)) is None:
                self.close_connection = True
                return
            content = b"" if self.command == "HEAD" else answer.body
            request.sent = len(content)
            self.send_response_only(answer.status)
            for name, value in ({"Content-Length": str(len(answer.body))} | answer.headers).items():
                if name != "Transfer-Encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

        def handle(self):
            with suppress(ConnectionError):
                super().handle()

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        proxy.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            server.shutdown()
