"""A stand-in for `mx.fast.metal_kernel` that compiles the same text for the CPU and runs it."""

import ctypes
import subprocess

import mlx.core as mx
import numpy as np

from tests.engine.metal.shim.source import FOLDER, sources_of

# Every buffer lies between two margins of 0xFF, which is NaN in every float type.
MARGIN = 4096

real_metal_kernel = mx.fast.metal_kernel


class EmulatedGpu:
    def __init__(self, folder):
        self._folder = folder
        self._entries = {}
        self._runtime = folder / "gpu.so"
        _compile((FOLDER / "gpu.cpp").read_text(), self._runtime, "-O2")
        self._dispatch = ctypes.CDLL(str(self._runtime)).dispatch
        self._dispatch.restype = ctypes.c_char_p
        self._dispatch.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_bool]

    def metal_kernel(self, name, input_names, output_names, source):
        real = real_metal_kernel(name, input_names, output_names, source)

        def launch(*, inputs, **options):
            arrays = [mx.array(value) for value in inputs]
            (traced,) = sources_of(lambda *given: real(inputs=given, **options), *arrays)
            given = {}
            for input_name, array in zip(input_names, arrays, strict=True):
                given[input_name] = _with_margins(array)
                given[f"{input_name}_shape"] = _with_margins(mx.array(array.shape, mx.int32))
            # Races show as a difference between the two orders of threads.
            forwards, backwards = (
                self._run(traced, given, output_names, options, order) for order in (False, True)
            )
            if not all(map(np.array_equal, forwards, backwards)):
                raise RuntimeError("the result depends on the order of threads")
            layouts = zip(forwards, options["output_dtypes"], options["output_shapes"], strict=True)
            return [mx.array(raw).view(dtype).reshape(shape) for raw, dtype, shape in layouts]

        return launch

    def _run(self, source, given, output_names, options, backwards):
        layouts = zip(options["output_shapes"], options["output_dtypes"], strict=True)
        outputs = [_blank(np.prod(shape) * dtype.size) for shape, dtype in layouts]
        memory = given | dict(zip(output_names, outputs, strict=True))
        names = [name for _, name, attribute in source.parameters if attribute != name]
        pointers = np.array([memory[name].ctypes.data + MARGIN for name in names], np.uintp)
        sizes = np.array([options["grid"], options["threadgroup"]], np.uint32)
        entry = self._entry(source)
        if problem := self._dispatch(entry, pointers.ctypes.data, sizes.ctypes.data, backwards):
            raise RuntimeError(problem.decode())
        if any(min(raw[:MARGIN].min(), raw[-MARGIN:].min()) < 0xFF for raw in outputs):
            raise RuntimeError("the kernel wrote outside its output")
        return [raw[MARGIN:-MARGIN] for raw in outputs]

    def _entry(self, source):
        if source not in self._entries:
            arguments = ", ".join(_argument(i, *each) for i, each in enumerate(source.parameters))
            library = self._folder / f"kernel-{len(self._entries)}.so"
            entry = 'extern "C" void entry(void** buffers, const Attributes& attributes)'
            text = f"{source.for_host()}{entry} {{ {source.instance}({arguments}); }}\n"
            _compile(text, library, "-O1", "-fno-strict-aliasing", self._runtime)
            self._entries[source] = ctypes.CDLL(str(library)).entry
        return self._entries[source]


def _argument(index, declared, name, attribute):
    if attribute == name:
        return f"attributes.{name}"
    pointer = f"static_cast<{declared[:-1]}*>(buffers[{index}])"
    return f"*{pointer}" if declared.endswith("&") else pointer


def _compile(text, library, *options):
    command = ["g++", "-std=c++17", "-shared", "-fPIC", f"-I{FOLDER}", "-o", library]
    command += ["-xc++", "-", "-xnone", *options]
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"Unable to build the kernel:\n{result.stderr}")


def _blank(size):
    return np.full(size + 2 * MARGIN, 0xFF, np.uint8)


def _with_margins(array):
    raw = _blank(array.nbytes)
    raw[MARGIN:-MARGIN] = np.array(mx.contiguous(array.reshape(-1)).view(mx.uint8))
    return raw
