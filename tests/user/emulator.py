"""gcp-storage-emulator on a port of loopback, with two things that Cloud Storage has and it lacks.

TensorStore needs the generation in a download's headers, and a claim needs a write that fails if the object
exists.
"""

import contextlib
import sys
import threading
from http import HTTPStatus

from gcp_storage_emulator.exceptions import NotFound
from gcp_storage_emulator.handlers import objects

plain_download, plain_insert = objects.download, objects.insert


def download(request, response, storage, *args, **kwargs):
    plain_download(request, response, storage, *args, **kwargs)
    if response.status < 300:
        stored = storage.get_file_obj(request.params["bucket_name"], request.params["object_id"])
        response["x-goog-generation"] = str(stored["generation"])


def insert(request, response, storage, *args, **kwargs):
    if request.query.get("ifGenerationMatch") == ["0"]:
        with contextlib.suppress(NotFound):
            name = request.query["name"][0] if "name" in request.query else request.data["meta"]["name"]
            storage.get_file_obj(request.params["bucket_name"], name)
            response.status = HTTPStatus.PRECONDITION_FAILED
            return response.json({"error": {"code": 412, "message": "Precondition Failed"}})
    return plain_insert(request, response, storage, *args, **kwargs)


if __name__ == "__main__":
    objects.download, objects.insert = download, insert
    from gcp_storage_emulator.server import create_server

    create_server("127.0.0.1", int(sys.argv[1]), in_memory=True).start()
    threading.Event().wait()
