"""One of ggml's devices, and what its back end offers beyond the common interface."""

import itertools
import os
from ctypes import CFUNCTYPE, POINTER, c_int, c_void_p
from typing import Any

from opgauge.engines.ggml.library import Feature, Library
from opgauge.errors import UsageError


class Backend:
    def __init__(self, ggml: Library, device: str, threads: int) -> None:
        self.ggml, self._device = ggml, _device(ggml, device)
        self.pointer = ggml.backend_dev_init(self._device, None)
        if not self.pointer:
            raise UsageError(f"ggml could not start the device {device}")
        self._registry = ggml.backend_dev_backend_reg(self._device)
        if set_threads := self._optional("set_n_threads", None, c_void_p, c_int):
            set_threads(self.pointer, threads)

    @property
    def name(self) -> str:
        name: bytes = self.ggml.backend_dev_name(self._device)
        return name.decode()

    @property
    def description(self) -> str:
        text: bytes = self.ggml.backend_dev_description(self._device)
        return text.decode(errors="replace").strip()

    def features(self) -> list[str]:
        """What it was built with, such as AVX2 or NEON."""
        listing = self._optional("get_features", POINTER(Feature), c_void_p)
        listed = itertools.takewhile(lambda f: f.name, listing(self._registry) if listing else ())
        pairs = (f"{feature.name.decode()}={feature.value.decode()}" for feature in listed)
        return [pair.removesuffix("=1") for pair in pairs]

    def repacking_buffer_types(self) -> list[int]:
        """Buffers that rearrange the weights put into them, for kernels of their own."""
        listing = self._optional("dev_get_extra_bufts", POINTER(c_void_p), c_void_p)
        return list(itertools.takewhile(bool, (listing and listing(self._device)) or ()))

    def _optional(self, name: str, result: Any, *parameters: Any) -> Any:
        symbol = f"ggml_backend_{name}".encode()
        address = self.ggml.backend_reg_get_proc_address(self._registry, symbol)
        return CFUNCTYPE(result, *parameters)(address) if address else None


def _device(ggml: Library, name: str) -> int:
    if not ggml.backend_dev_count():  # a build with GGML_BACKEND_DL has them as plug-ins
        for folder in (ggml.folder, ggml.folder.with_name("bin")):
            ggml.backend_load_all_from_path(os.fsencode(folder))
    found: list[int] = [ggml.backend_dev_get(n) for n in range(ggml.backend_dev_count())]
    devices = {ggml.backend_dev_name(device).decode(): device for device in found}
    for own, device in devices.items():
        if own.lower() == name.lower():
            return device
    raise UsageError(f"this build of ggml has no device {name!r}, but {list(devices) or 'none'}")
