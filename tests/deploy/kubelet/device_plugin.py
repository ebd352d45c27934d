"""Stands in for the shared RDMA device plugin: any container that asks gets all of /dev/infiniband.

The messages are those of the kubelet's API v1beta1. They hold only strings and other messages, so
they are encoded here, with no generated code.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

FOLDER = "/var/lib/kubelet/device-plugins"


def field(number, value):
    """A field of Protocol Buffers, for a value under 16 KiB."""
    value = value.encode() if isinstance(value, str) else value
    high, low = divmod(len(value), 128)
    return bytes([number << 3 | 2, *([low | 128, high] if high else [low])]) + value


def list_and_watch(*_):
    yield b"".join(field(1, field(1, str(share)) + field(2, "Healthy")) for share in range(8))
    threading.Event().wait()


def allocate(*_):
    paths = map(str, Path("/dev/infiniband").iterdir())
    devices = (field(3, field(1, path) + field(2, path) + field(3, "rwm")) for path in paths)
    return field(1, b"".join(devices))


def main():
    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(allocate),
    }
    kubelet = grpc.insecure_channel(
        f"unix://{FOLDER}/kubelet.sock", [("grpc.max_reconnect_backoff_ms", 2000)]
    )
    # The kubelet empties the folder as it starts.
    grpc.channel_ready_future(kubelet).result()
    handler = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
    server = grpc.server(ThreadPoolExecutor(4), [handler])
    server.add_insecure_port(f"unix://{FOLDER}/rdma.sock")
    server.start()
    request = field(1, "v1beta1") + field(2, "rdma.sock") + field(3, "rdma/rdma_shared_device_a")
    kubelet.unary_unary("/v1beta1.Registration/Register")(request)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
