"""Building the sandbox: `python build.py FILE` writes it as gzipped native code.

It is a process of its own, so that the memory that it takes is given back.
"""

import gzip
import platform
import shutil
import sys
import tempfile
from pathlib import Path

import wasmtime
from wasmtime.component import Component

GUEST = Path(__file__).with_name("guest.py")
WORLD = """
package driftbell:sandbox;
world sandbox { export run: func(program: list<u8>, tests: list<u8>) -> list<u8>; }
"""
STACK_BYTES = 2 << 20  # the most that wasmtime takes


def new_engine() -> wasmtime.Engine:
    config = wasmtime.Config()
    config.consume_fuel = True
    config.max_wasm_stack = STACK_BYTES
    if sys.platform == "linux":
        # Otherwise the code needs this processor's features, and an image runs on others.
        config.target = f"{platform.machine()}-unknown-linux-gnu"
    return wasmtime.Engine(config)


def build(output: Path) -> None:
    from componentize_py import componentize

    with tempfile.TemporaryDirectory() as folder:
        world, wasm = Path(folder, "sandbox.wit"), Path(folder, "sandbox.wasm")
        world.write_text(WORLD)
        shutil.copy(GUEST, folder)
        componentize(
            wit_path=[world],
            worlds=["sandbox"],
            features=[],
            all_features=False,
            world_module=None,
            python_path=[folder],
            module_worlds=[],
            app_name=GUEST.stem,
            output_path=wasm,
            stub_wasi=True,  # the component then imports nothing, so it can reach nothing
            import_interface_names=[],
            export_interface_names=[],
            full_names=False,
            intersect_world=None,
        )
        compiled = Component.from_file(new_engine(), wasm).serialize()
    output.write_bytes(gzip.compress(compiled, compresslevel=1))


if __name__ == "__main__":
    build(Path(sys.argv[1]))
