"""A file server on loopback that honours ranges and can be made to fail."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, unquote(self.path.lstrip("/").partition("?")[0])
        server.requests.append((name, self.headers["Range"]))
        fault = server.faults.pop(0) if server.faults else None
        if isinstance(fault, int) or not (server.folder / name).is_file():
            return self.send_error(fault or 404)
        content = (server.folder / name).read_bytes()
        start = (
            int(self.headers["Range"][6:].partition("-")[0]) if self.headers["Range"] and fault != "no ranges" else 0
        )
        self.send_response(416 if start >= len(content) else 206 if start else 200)
        if start >= len(content):
            self.send_header("Content-Range", f"bytes */{len(content)}")
        body = content[start:]
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", "0")  # which the hub's client wants, like the next
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()
        if self.command == "HEAD":
            return None
        return self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serve(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.folder, server.requests, server.faults = folder, [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
