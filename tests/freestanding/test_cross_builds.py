"""`fusel compile --source-only` for other machines. Each build must give the vm's results, within the stack
that its header states. The Cortex-Ms are emulated by QEMU, and Node runs WebAssembly."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import fusel

HERE = Path(__file__).resolve().parent
FUSEL = os.environ.get("FUSEL", HERE.parents[1] / "build" / "fusel")
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32) / np.float32(shape[0]) ** 0.5


def octets(*shape):
    return RANDOM.integers(0, 256, shape, np.uint8)


# A graph, its input, its weights, and perhaps a range for the input's first axis.
CASES = {
    "rows": ("(float[n, 37] x) => (y) { y = Softmax(x) }", floats(9, 37), {}, "1..12"),
    "classifier": (
        """(float[1, 3, 20, 20] x) => (y) {
            a = Conv<pads = [1, 1, 1, 1]>(x, first)  b = Relu(a)  c = Conv<pads = [1, 1, 1, 1]>(b, second)
            d = Conv<group = 32, strides = [2, 2]>(c, depthwise)  e = HardSwish(d)
            f = MaxPool<kernel_shape = [3, 3], strides = [3, 3]>(e)  g = Flatten(f)  h = MatMul(g, dense)
            y = LogSoftmax(h) }""",
        floats(1, 3, 20, 20),
        {
            "first": floats(32, 3, 3, 3),
            "second": floats(32, 32, 3, 3),
            "depthwise": floats(32, 1, 3, 3),
            "dense": floats(288, 10),
        },
        None,
    ),
    "attention": (  # its weights get a file of their own
        """(float[11, 128] x) => (y) {
            n = LayerNormalization(x, scale)  q = MatMul(n, wq)  k = Transpose(n)  s = MatMul(q, k)
            p = Softmax(s)  a = MatMul(p, n)  u = MatMul(a, up)  g = Gelu(u)  d = MatMul(g, down)
            t = Tanh(d)  y = Add(x, t) }""",
        floats(11, 128),
        {"scale": floats(128), "wq": floats(128, 128), "up": floats(128, 256), "down": floats(256, 128)},
        None,
    ),
    "quantised": (
        """(uint8[1, 8, 9, 9] x) => (y) <float s = {0.01}, float t = {0.0625}, uint8 z = {128}> {
            a = QLinearConv(x, s, z, filter, s, z, t, z)  b = Flatten(a)
            y = MatMulInteger(b, dense, z, z) }""",
        octets(1, 8, 9, 9),
        {"filter": octets(8, 8, 3, 3), "dense": octets(392, 10)},
        None,
    ),
    "odds and ends": (
        """(float[5, 40] x) => (y) <int64[1] k = {7}, int64 rounds = {30}, int64 axis = {1}> {
            top, places = TopK(x, k)  taken = GatherElements<axis = 1>(table, places)
            sums = CumSum(taken, axis)
            wide = Cast<to = 11>(sums)  grown = Exp(wide)  root = Sqrt(grown)  narrow = Cast<to = 1>(root)
            half = Cast<to = 10>(top)  back = Cast<to = 1>(half)
            y = Loop(rounds, "", narrow) <body = step (int64 i, bool on, float[5, 7] v) => (bool still, w)
                { still = Identity(on)  sine = Sin(v)  w = Add(sine, back) }> }""",
        floats(5, 40),
        {"table": floats(5, 40)},
        None,
    ),
}


def shell(command, folder):
    done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, f"{command}\n{done.stderr[:4000]}"
    return done.stdout + done.stderr


def c_array(name, array):
    kind = "float" if array.dtype == np.float32 else f"{array.dtype}_t"
    return f"static {kind} {name}[] = {{{', '.join(map(repr, array.ravel().tolist()))}}};\n"


def case_header(x, y, sizes):
    return f"""#include "model.h"
        {c_array("x", x)} {c_array("y", np.zeros_like(y))} {c_array("wanted", y)}
        static char workspace[MODEL_WORKSPACE_BYTES];
        static int results_agree(void) {{
            for (int i = 0; i < {y.size}; i++)
                if (!(__builtin_fabs((double)y[i] - wanted[i]) <= {2e-5 * np.abs(y).max()})) return 0;
            return 1;
        }}
        #define RUN model_run(x, y, {f"{len(x)}, " if sizes else ""}workspace)
        #define RESULTS_AGREE results_agree()
    """


@pytest.fixture(scope="module", params=CASES)
def folder(request, tmp_path_factory):
    graph, x, weights, sizes = CASES[request.param]
    folder = tmp_path_factory.mktemp("case")
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> main {graph}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(value, name) for name, value in weights.items()
    )
    onnx.save(model, folder / "model.onnx")
    shape = "x".join(map(str, (sizes or len(x), *x.shape[1:])))
    shell(f"CC=false '{FUSEL}' compile model.onnx --source-only --shape x={shape} --output-dir .", folder)
    (folder / "case.h").write_text(case_header(x, fusel.load(model).run({"x": x})["y"], sizes))
    return folder


def build(compiler, linker_flags, folder):
    """The model sees only the compiler's own headers."""
    headers = shell(f"{compiler} -print-file-name=include", folder).strip()
    strictly = f"-std=c11 -Wall -Wextra -Werror -ffreestanding -nostdinc -isystem {headers}"
    shell(f"{compiler} {strictly} -c model.c", folder)
    shell(f"{compiler} -I. '{HERE}/check.c' model.o {linker_flags} -o program", folder)


def assert_within_stack(report):
    print(report)
    used, stated = map(int, re.search(r"(-?\d+) of (\d+)", report).groups())
    assert used != -1, "the results differ"
    assert 0 < used <= stated


@pytest.mark.parametrize(
    ("board", "flags"),
    [
        ("mps2-an386", "-O2 -mcpu=cortex-m4 -mfloat-abi=hard"),
        ("mps2-an385", "-Os -mcpu=cortex-m3"),
    ],
)
def test_cortex_m(folder, board, flags):
    memory = {
        "flash": 0,
        "flash_size": 4 << 20,
        "ram": 0x20000000,
        "ram_size": 4 << 20,
        "stack_size": 1 << 18,
    }
    layout = " ".join(f"-Wl,--defsym=__{name}={value}" for name, value in memory.items())
    runtime = f"--specs=picolibc.specs --oslib=semihost --crt0=hosted {layout} -Tpicolibc.ld -lm"
    build(f"arm-none-eabi-gcc {flags}", runtime, folder)
    emulator = f"qemu-system-arm -machine {board} -semihosting -nodefaults -nic none -display none"
    assert_within_stack(shell(f"{emulator} -kernel program", folder))


@pytest.mark.parametrize("flags", ["-O2", "-Os -msimd128"])
def test_wasm32(folder, flags):
    """It is given no imports: memcpy and the maths functions are linked in."""
    runtime = "-nostdlib -Wl,--no-entry,--export=check,-z,stack-size=262144 -L/usr/lib/wasm32-wasi -lc"
    build(f"clang --target=wasm32 {flags}", runtime, folder)
    module = "new WebAssembly.Module(fs.readFileSync('program'))"
    used = shell(f'node -p "new WebAssembly.Instance({module}).exports.check()"', folder).strip()
    stated = re.search(r"define MODEL_STACK_BYTES (\d+)", (folder / "model.h").read_text())[1]
    assert_within_stack(f"{used} of {stated}")


@pytest.mark.parametrize("compiler", ["gcc -O1 -march=native", "clang -O2"])
def test_this_machine(folder, compiler):
    build(compiler, "-lm", folder)
    assert_within_stack(shell("./program", folder))
