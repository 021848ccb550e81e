"""Harvard Dataverse on loopback, as its API guide and its users describe it."""

import hashlib
import json

from tests.servers.files import FileServer, Reply

LISTING = "/api/datasets/:persistentId/versions/4.0/files"


class Dataverse(FileServer):
    """`faults` spoil the transfers. `firewall` answers 202 to the paths that start with it."""

    def __init__(self, volumes, faults=()):
        super().__init__({f"/signed/{700 + n}": data for n, data in enumerate(volumes.values())}, faults)
        self.firewall, self._signatures = None, set()
        self.listing = {"status": "OK", "totalCount": len(volumes), "data": []}
        for number, (name, data) in enumerate(volumes.items(), 700):
            md5 = hashlib.md5(data).hexdigest()
            file = {"id": number, "filename": name, "filesize": len(data), "md5": md5}
            file["checksum"] = {"type": "MD5", "value": md5}
            self.listing["data"].append({"label": name, "restricted": False, "dataFile": file})

    def answer(self, request):
        if request.headers.get("User-Agent", "").startswith("python-requests"):
            return Reply(403)
        if self.firewall and request.path.startswith(self.firewall):
            return Reply(202)
        if request.path == LISTING and request.query == {"persistentId": ["doi:10.7910/DVN/EGIEBY"]}:
            return Reply(200, json.dumps(self.listing).encode(), {"Content-Type": "application/json"})
        if request.path.startswith("/api/access/datafile/"):
            signature = str(len(self.requests))
            self._signatures.add(signature)
            return Reply(303, headers={"Location": f"/signed/{request.path.split('/')[-1]}?key={signature}"})
        # A signed address works once.
        (signature,) = request.query.get("key", [None])
        if signature not in self._signatures:
            return Reply(403)
        self._signatures.remove(signature)
        return super().answer(request)
