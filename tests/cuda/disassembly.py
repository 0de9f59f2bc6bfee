"""Reading the machine code in a built pynorm._cuda.

python disassembly.py MODULE FOLDER   extracts it, as a .cubin for each source and architecture
"""

import functools
import os
import re
import struct
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple


class Instruction(NamedTuple):
    guard: str  # a predicate, such as "!P0"
    name: str  # such as "LDG"
    modifiers: list  # such as ["E", "128"]
    operands: list


class Kernel(NamedTuple):
    instructions: list  # 16 bytes each
    constants: bytes  # its jump tables and literals: bank 2


def cuobjdump(*arguments, cwd=None):
    # The tools come with a full toolkit, or from the packages nvidia-cuda-{cuobjdump,nvdisasm}.
    packages = spec.submodule_search_locations if (spec := find_spec("nvidia")) else []
    folders = [str(path) for package in packages for path in Path(package).glob("*/bin")]
    path = os.pathsep.join([*folders, os.environ["PATH"]])
    return subprocess.check_output(
        ["cuobjdump", *arguments], text=True, env={**os.environ, "PATH": path}, cwd=cwd
    )


def parse(code):
    for guard, opcode, rest in re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@(\S+) )?([\w.]+)(.*?);", code):
        name, *modifiers = opcode.split(".")
        operands = rest.replace(".reuse", "").replace(",", " ").split()
        yield Instruction(guard or "PT", name, modifiers, operands)


def sections(elf):
    """An ELF file's sections, by name."""
    start, count, names = struct.unpack_from("<Q12xHH", elf, 0x28)
    headers = [struct.unpack_from("<I20xQQ", elf, start + 64 * i) for i in range(count)]
    table = elf[headers[names][1] :]
    return {
        table[name : table.index(0, name)].decode(): elf[offset : offset + size]
        for name, offset, size in headers
    }


def kernels_in(cubins):
    """For each kernel's C++ signature, a function that gives its Kernel."""

    @functools.cache
    def load(cubin, symbol, constants):
        return Kernel(list(parse(cuobjdump("-sass", "-fun", symbol, cubin))), constants)

    loaders = {}
    for cubin in cubins:
        parts = sections(Path(cubin).read_bytes())
        for symbol in (name[6:] for name in parts if name.startswith(".text.")):
            constants = parts.get(f".nv.constant2.{symbol}", b"")
            loaders[symbol] = functools.partial(load, cubin, symbol, constants)
    signatures = subprocess.check_output(["c++filt", *loaders], text=True).splitlines()
    return dict(zip(signatures, loaders.values(), strict=True))


if __name__ == "__main__":
    cuobjdump("-xelf", "all", Path(sys.argv[1]).resolve(), cwd=sys.argv[2])
