"""gcp-storage-emulator on a port of loopback. TensorStore needs a header that it leaves out of downloads."""

import sys
import threading

from gcp_storage_emulator.handlers import objects

plain_download = objects.download


def download(request, response, storage, *args, **kwargs):
    plain_download(request, response, storage, *args, **kwargs)
    if response.status < 300:
        stored = storage.get_file_obj(request.params["bucket_name"], request.params["object_id"])
        response["x-goog-generation"] = str(stored["generation"])


if __name__ == "__main__":
    objects.download = download
    from gcp_storage_emulator.server import create_server

    create_server("127.0.0.1", int(sys.argv[1]), in_memory=True).start()
    threading.Event().wait()
