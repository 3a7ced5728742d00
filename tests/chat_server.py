"""A mock of OpenAI's chat API on loopback. It repeats the last demonstration's answer, and can be made to fail."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-0123456789abcdef"


def completion(content, ending="stop", **more):
    return {"choices": [{"message": {"role": "assistant", "content": content, **more}, "finish_reason": ending}]}


class _Handler(BaseHTTPRequestHandler):
    def _send(self, status, body):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.send_header("retry-after-ms", "1")
            self.end_headers()
            self.wfile.write(content)

    def _is_refused(self):
        given = self.headers["Authorization"]
        self.server.keys.add(given)
        if self.server.key and given != f"Bearer {self.server.key}":
            self._send(401, {"error": {"message": f"Incorrect API key: {given}"}})
            return True
        return False

    def do_GET(self):
        if not self._is_refused():
            self._send(200, {"data": [{"id": "my-model"}]})

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append(body)
            fault = server.faults.pop(0) if server.faults else None
            server.active += 1
            server.most_active = max(server.most_active, server.active)
        time.sleep(server.delay)
        with server.lock:
            server.active -= 1
        if self._is_refused():
            return
        if body["model"] != "my-model":
            self._send(404, {"error": {"message": f"no such model for {server.key}"}})
        elif fault == "timeout":
            server.ending.wait(60)
        elif fault != "drop":
            answers = [turn["content"] for turn in body["messages"] if turn["role"] == "assistant"]
            self._send(*fault or (200, completion("".join(answers[-1:]))))

    def log_message(self, *_):
        pass


@contextmanager
def chat_server():
    """A fault is None, `timeout`, `drop`, or a status with a body."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        vars(server).update(requests=[], faults=[], keys=set(), key=KEY, delay=0, active=0, most_active=0)
        server.lock = threading.Lock()
        server.ending = threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield server
        finally:
            server.ending.set()
            server.shutdown()
