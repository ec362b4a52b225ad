"""A Git host on loopback, with LFS: git-seeded-host.py PORT FOLDER

It serves the checkouts in FOLDER through `git upload-pack`, and their LFS objects through the batch API.
While FOLDER/closed exists it refuses every request, as if it lay beyond an air gap.
"""

import gzip
import json
import re
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = int(sys.argv[1])
FOLDER = Path(sys.argv[2]).resolve()
ROUTE = re.compile(r"/([\w/]+?)(?:\.git)?/(info/refs|git-upload-pack|info/lfs/objects/(?:batch|[0-9a-f]{64}))")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        route = ROUTE.fullmatch(self.path.split("?")[0])
        if (FOLDER / "closed").exists() or not route or not (FOLDER / route[1]).is_dir():
            return self.send_error(404)
        name, rest = route.groups()
        if rest == "info/refs":
            refs = b"001e# service=git-upload-pack\n0000" + upload_pack(name, b"", "--advertise-refs")
            return self.reply("application/x-git-upload-pack-advertisement", refs)
        if rest == "git-upload-pack":
            return self.reply("application/x-git-upload-pack-result", upload_pack(name, body))
        if rest.endswith("batch"):
            objects = [with_link(name, wanted) for wanted in json.loads(body)["objects"]]
            return self.reply("application/vnd.git-lfs+json", json.dumps({"objects": objects}).encode())
        oid = rest[-64:]
        stored = FOLDER / name / ".git/lfs/objects" / oid[:2] / oid[2:4] / oid
        return self.reply("application/octet-stream", stored.read_bytes())

    do_POST = do_GET

    def reply(self, content_type, body):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def upload_pack(name, request, *flags):
    command = ["git", "-c", "uploadpack.allowAnySHA1InWant=true", "upload-pack", "--stateless-rpc", *flags]
    return subprocess.run([*command, FOLDER / name], input=request, capture_output=True, check=False).stdout


def with_link(name, wanted):
    link = f"http://127.0.0.1:{PORT}/{name}.git/info/lfs/objects/{wanted['oid']}"
    return {"oid": wanted["oid"], "size": wanted["size"], "actions": {"download": {"href": link}}}


ThreadingHTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
