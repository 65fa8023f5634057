"""Runs kernels on an open device: pipelines, buffers that are used again, and transfers."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from opgauge.vulkan.instance import require_same_process
from opgauge.vulkan.kernels import WORKGROUP_SIZE, Shader

Array: TypeAlias = NDArray[Any]
Buffer: TypeAlias = Any  # wgpu.GPUBuffer
Image: TypeAlias = Any  # wgpu.GPUTextureView

_STORAGE = "STORAGE|COPY_SRC|COPY_DST"
_UNIFORM = "UNIFORM|COPY_DST"
_READBACK = "MAP_READ|COPY_DST"
_IMAGE = "STORAGE_BINDING|COPY_DST"
_IMAGE_WIDTH = 1024  # as in shaders/floats.wgsl
_TEXEL_BYTES = 16
_IMAGE_ROW_BYTES = _IMAGE_WIDTH * _TEXEL_BYTES
_SMALLEST_LOAN = 256
_LARGEST_BINDING = 1 << 27  # what Vulkan guarantees; more would gain nothing


class _Loan(NamedTuple):
    usage: str
    size: int
    resource: Buffer | Image


class Context:
    """Everything that is kept for one device."""

    def __init__(self, gpu: Any) -> None:
        self.gpu = gpu
        self.max_binding: int = min(gpu.limits["max-storage-buffer-binding-size"], _LARGEST_BINDING)
        self._pipelines: dict[Shader, tuple[Any, Any]] = {}
        self._spare: defaultdict[tuple[str, int], list[_Loan]] = defaultdict(list)
        self._lock = threading.Lock()

    @contextmanager
    def queue(self) -> Iterator["Queue"]:
        """Sole use of the device. All results have arrived when the block ends."""
        require_same_process()
        with self._lock:
            queue = Queue(self)
            yield queue
            queue.drain()

    def pipeline(self, kernel: Shader) -> tuple[Any, Any]:
        """The compiled kernel and the layout of its bindings."""
        if kernel not in self._pipelines:
            module = self.gpu.create_shader_module(label=kernel.parts[-1], code=kernel.source())
            stage = {"module": module, "entry_point": "main", "constants": dict(kernel.constants)}
            pipeline = self.gpu.create_compute_pipeline(layout="auto", compute=stage)
            self._pipelines[kernel] = pipeline, pipeline.get_bind_group_layout(0)
        return self._pipelines[kernel]

    def allocate(self, size: int) -> Buffer:
        """A zeroed storage buffer for the caller to keep."""
        return self.create(_STORAGE, size)

    def create(self, usage: str, size: int) -> Buffer | Image:
        if usage != _IMAGE:
            return self.gpu.create_buffer(size=size, usage=usage)
        extent = _IMAGE_WIDTH, -(-size // _IMAGE_ROW_BYTES), 1
        return self.gpu.create_texture(size=extent, format="rgba32uint", usage=usage).create_view()

    def take(self, usage: str, size: int) -> _Loan:
        """Something from the pool. Sizes are powers of two, so few are kept for many shapes."""
        size = max(_SMALLEST_LOAN, 1 << (size - 1).bit_length())
        spares = self._spare[usage, size]
        return spares.pop() if spares else _Loan(usage, size, self.create(usage, size))

    def give_back(self, loan: _Loan) -> None:
        self._spare[loan.usage, loan.size].append(loan)


class Queue:
    """Records work and submits it in batches.

    One batch is left running while the next is filled, so copies overlap with compute. What
    `scratch` and the uploads return is lent from a pool until the next `submit`.
    """

    def __init__(self, context: Context) -> None:
        self.context = context
        self._gpu = context.gpu
        self._encoder: Any = None
        self._lent: list[_Loan] = []
        self._reads: list[tuple[_Loan, Array, int]] = []
        self._running: list[tuple[Any, _Loan, Array, int]] = []

    def scratch(self, size: int) -> Buffer:
        """A storage buffer of at least `size` bytes, holding anything."""
        return self._borrow(_STORAGE, size)

    def upload(self, array: Array, into: Buffer | None = None) -> Buffer:
        """Copy a whole number of words to the device, ahead of every dispatch of this batch."""
        buffer = self.scratch(array.nbytes) if into is None else into
        self._gpu.queue.write_buffer(buffer, 0, np.ascontiguousarray(array).view(np.uint8))
        return buffer

    def upload_image(self, array: Array, pooled: bool = True) -> Image:
        """Like `upload`, for whole texels that a kernel reads through shaders/floats.wgsl."""
        size = array.nbytes
        image = self._borrow(_IMAGE, size) if pooled else self.context.create(_IMAGE, size)
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        rows, rest = divmod(size, _IMAGE_ROW_BYTES)
        for top, width, height in (0, _IMAGE_WIDTH, rows), (rows, rest // _TEXEL_BYTES, 1):
            if width and height:
                self._gpu.queue.write_texture(
                    {"texture": image.texture, "origin": (0, top, 0)},
                    data[top * _IMAGE_ROW_BYTES :],
                    {"bytes_per_row": _IMAGE_ROW_BYTES},
                    (width, height, 1),
                )
        return image

    def clear(self, buffer: Buffer) -> None:
        self._commands().clear_buffer(buffer)

    def dispatch(
        self,
        kernel: Shader,
        job: Sequence[int],
        buffers: Sequence[Buffer] | Mapping[int, Buffer],
        grid: tuple[int, ...],
    ) -> None:
        """Run `kernel` on `grid[0]` invocations, repeated along up to two more axes.

        `job` holds the fields of the kernel's `Job`, in order. `buffers` are its bindings from 1.
        """
        pipeline, layout = self.context.pipeline(kernel)
        uniforms = self._borrow(_UNIFORM, 4 * len(job))
        self.upload(np.array(job, np.int64).astype(np.uint32), into=uniforms)
        numbered = buffers.items() if isinstance(buffers, Mapping) else enumerate(buffers, 1)
        entries = [{"binding": n, "resource": buffer} for n, buffer in [(0, uniforms), *numbered]]
        compute = self._commands().begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, self._gpu.create_bind_group(layout=layout, entries=entries))
        compute.dispatch_workgroups(-(-grid[0] // WORKGROUP_SIZE), *grid[1:])
        compute.end()

    def download(self, buffer: Buffer, into: Array, row_length: int) -> None:
        """Fill the matrix `into`, later, from rows that are padded to `row_length` elements."""
        size = len(into) * row_length * into.itemsize
        readback = self.context.take(_READBACK, size)
        self._commands().copy_buffer_to_buffer(buffer, 0, readback.resource, 0, size)
        self._reads.append((readback, into, row_length))

    def submit(self) -> None:
        """Start the recorded batch, and collect the results of the one before it."""
        self._gpu.queue.submit([self._commands().finish()])
        self._encoder = None
        # The device runs batches in order, so the next may already write to these.
        for loan in self._lent:
            self.context.give_back(loan)
        self._lent = []
        self._collect()
        self._running = [(read[0].resource.map_async("READ_NOSYNC"), *read) for read in self._reads]
        self._reads = []

    def drain(self) -> None:
        if self._encoder is not None:
            self.submit()
        self._collect()

    def _collect(self) -> None:
        for mapped, readback, into, row_length in self._running:
            mapped.sync_wait()
            count = len(into) * row_length
            padded = np.frombuffer(readback.resource.read_mapped(copy=False), into.dtype, count)
            into[...] = padded.reshape(-1, row_length)[:, : into.shape[1]]
            del padded  # it must not outlive the mapping
            readback.resource.unmap()
            self.context.give_back(readback)
        self._running = []

    def _commands(self) -> Any:
        if self._encoder is None:
            self._encoder = self._gpu.create_command_encoder()
        return self._encoder

    def _borrow(self, usage: str, size: int) -> Buffer | Image:
        self._lent.append(self.context.take(usage, size))
        return self._lent[-1].resource
