"""A loopback stand-in for the Hugging Face Hub: dataset downloads, gating, and uploads through LFS."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class Hub(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # repository -> path -> bytes
        self.repos = {}
        self.private = set()
        # repository -> the one token that may download from it
        self.gated = {}
        self.blobs = {}
        # the end of a path -> the words with which it is refused
        self.refusals = {}
        # Cleared, it holds every download back.
        self.flowing = threading.Event()
        self.flowing.set()
        # (method, path, headers, body)
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.flowing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients that were killed on purpose are no news."""

    def revision(self, repo):
        listed = sorted((name, hashlib.sha1(data).hexdigest()) for name, data in self.repos[repo].items())
        return hashlib.sha1(repr(listed).encode()).hexdigest()

    def downloaded(self):
        return sorted(
            {path.split("/", 6)[6] for verb, path, *_ in self.requests if verb == "GET" and "/resolve/" in path}
        )


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def route(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.requests.append((self.command, path, dict(self.headers), body))
        for ending, words in hub.refusals.items():
            if path.endswith(ending):
                return self.answer(403, {"error": words}, X_Error_Message=words)
        if path == "/api/repos/create":
            return self.create(json.loads(body))
        if path == "/api/validate-yaml":
            return self.answer(200, {})
        if path.startswith("/lfs/"):
            hub.blobs[path[5:]] = body
            return self.answer(200)
        found = re.fullmatch(r"(?:/api)?/datasets/([^/]+/[^/]+?)(?:\.git)?(?:/([^/]+)(?:/[^/]+(?:/(.*))?)?)?", path)
        if not found or found[1] not in hub.repos or (found[1] in hub.private and "Authorization" not in self.headers):
            return self.answer(404, {"error": "Not found"}, X_Error_Code="RepoNotFound")
        action = getattr(self, f"on_{(found[2] or 'revision').replace('-', '_')}")
        return action(found[1], found[3] or "", body)

    do_GET = do_HEAD = do_POST = do_PUT = route

    def create(self, asked):
        if "Authorization" not in self.headers:
            return self.answer(401, {"error": "Invalid username or password."})
        repo = f"{asked['organization']}/{asked['name']}"
        status = 409 if repo in self.server.repos else 200
        if status == 200:
            self.server.repos[repo] = {".gitattributes": b""}
            if asked.get("private") or asked.get("visibility") == "private":
                self.server.private.add(repo)
        return self.answer(status, {"url": f"{self.server.url}/datasets/{repo}"})

    def on_revision(self, repo, rest, body):
        hub = self.server
        siblings = [{"rfilename": name, "size": len(data)} for name, data in hub.repos[repo].items()]
        self.answer(200, {"id": repo, "sha": hub.revision(repo), "private": repo in hub.private, "siblings": siblings})

    def listing(self, repo):
        files = self.server.repos[repo]
        folders = {name.rsplit("/", depth)[0] for name in files for depth in range(1, name.count("/") + 1)}
        return [{"type": "directory", "path": name, "oid": "0" * 40, "size": 0} for name in folders] + [
            {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for name, data in files.items()
        ]

    def on_tree(self, repo, folder, body):
        deep = "recursive=true" in self.path.lower()
        inside = [item for item in self.listing(repo) if item["path"].startswith(f"{folder}/".lstrip("/"))]
        if folder and not inside:
            return self.answer(404, {"error": "No such entry"}, X_Error_Code="EntryNotFound")
        return self.answer(200, [item for item in inside if deep or item["path"].rpartition("/")[0] == folder])

    def on_paths_info(self, repo, rest, body):
        asked = json.loads(body)["paths"] if body.startswith(b"{") else parse_qs(body.decode()).get("paths", [])
        self.answer(200, [item for item in self.listing(repo) if item["path"] in asked])

    def on_resolve(self, repo, name, body):
        hub, token = self.server, self.headers.get("Authorization")
        if repo in hub.gated and token != f"Bearer {hub.gated[repo]}":
            return self.answer(403 if token else 401, {"error": "Access is restricted."}, X_Error_Code="GatedRepo")
        if name not in hub.repos[repo]:
            return self.answer(404, X_Error_Code="EntryNotFound", X_Repo_Commit=hub.revision(repo))
        if self.command == "GET":
            hub.flowing.wait()
        data = hub.repos[repo][name]
        headers = {"X_Repo_Commit": hub.revision(repo), "ETag": f'"{hashlib.sha256(data).hexdigest()}"'}
        if asked := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            start, end = int(asked[1]), min(int(asked[2] or len(data)), len(data) - 1)
            return self.answer(206, data[start : end + 1], Content_Range=f"bytes {start}-{end}/{len(data)}", **headers)
        return self.answer(200, data, **headers)

    def on_preupload(self, repo, rest, body):
        paths = [file["path"] for file in json.loads(body)["files"]]
        modes = {path: "lfs" if path.endswith(".parquet") else "regular" for path in paths}
        self.answer(200, {"files": [{"path": p, "uploadMode": modes[p], "shouldIgnore": False} for p in paths]})

    def on_info(self, repo, rest, body):
        objects = json.loads(body)["objects"]
        upload = [item | {"actions": {"upload": {"href": f"{self.server.url}/lfs/{item['oid']}"}}} for item in objects]
        self.answer(200, {"transfer": "basic", "objects": upload})

    def on_commit(self, repo, rest, body):
        hub = self.server
        for line in map(json.loads, body.splitlines()):
            kind, value = line["key"], line["value"]
            if kind == "deletedFile":
                del hub.repos[repo][value["path"]]
            elif kind != "header":
                content = hub.blobs[value["oid"]] if kind == "lfsFile" else base64.b64decode(value["content"])
                hub.repos[repo][value["path"]] = content
        revision = hub.revision(repo)
        self.answer(200, {"commitOid": revision, "commitUrl": f"{hub.url}/datasets/{repo}/commit/{revision}"})
