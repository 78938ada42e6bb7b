"""Has Huawei's tools judge HIVM files, and builds their functions into a library for the CPU.

It takes the arguments of bishengir-compile, so that a generated Makefile can call it in that program's place.
"""

import argparse
import functools
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ascendnpuir

PACKAGE = Path(ascendnpuir.__file__).parent
HERE = Path(__file__).resolve().parent
CONVERT = [
    "--execution-engine-convert-hivm-to-upstream",
    "--convert-linalg-to-loops",
    "--allow-unregistered-dialect",
    "--split-input-file",
    "--mlir-print-local-scope",
]
TO_LLVM = [
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--arith-expand=include-bf16",
    "--convert-math-to-libm",
    "--finalize-memref-to-llvm=use-generic-functions",
    "--convert-func-to-llvm=use-bare-ptr-memref-call-conv",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]
ALIASES = "#gm = #hivm.address_space<gm>\n#ub = #hivm.address_space<ub>\n"
MODULE_SIZE = 12  # functions, which take up to a gigabyte
# LLVM chooses between two bfloat16 values as float32, and older C libraries lack the way back. It is exact.
NARROW_BFLOAT16 = """
define bfloat @__truncsfbf2(float %wide) {
%bits = bitcast float %wide to i32
%high = lshr i32 %bits, 16
%half = trunc i32 %high to i16
%narrow = bitcast i16 %half to bfloat
ret bfloat %narrow
}
"""
STATEMENT = r"hivm\.hir\.({}) ins\((.*?) : (.*?)\) outs\((\S+) : (.*?)\)( .*)?$"


class RefusalError(Exception):
    pass


def run(command, text=None, **options):
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False, **options)
    if done.returncode or "error:" in done.stderr:
        raise RefusalError(f"{Path(command[0]).name}: {done.stderr[:600]}")
    return done.stdout


def vendor_tool(name, is_950):
    return [PACKAGE / "bin" / f"bishengir-{name}{'-a5' * is_950}", "--mlir-disable-threading"]


@functools.cache
def library_has(routine, is_950):
    """The compiler calls routines by name, and only hivmc would find that its library lacks one."""
    library = (PACKAGE / "lib" / f"meta_op.aiv.{'c310' if is_950 else 'c220'}.bc").read_bytes()
    return f"_mlir_ciface_{routine}".encode() in library


def sizes_of(shape):
    *dims, element = shape.split("x")
    return (*(int(dim) for dim in dims if dim != "1"), element)


def complaint(source, compiled, is_950):
    # Where it pads a buffer, the compiler adds a last dimension of 1.
    placed = re.findall(r"pointer_cast.*memref<(\w+)", compiled)
    extra = Counter(map(sizes_of, placed)) - Counter(
        map(sizes_of, re.findall(r"alloc\(\) : memref<(\w+)", source))
    )
    padded = {
        shape
        for shape in placed
        if re.search("x1x[a-z]", shape) and sizes_of(shape) in extra and sizes_of(shape)[2:]
    }
    if re.search(r"vbrc.*x(i8|f8).*broadcast_dims", source):  # it repeats bytes in float16 buffers of its own
        padded = {shape for shape in padded if not shape.endswith("xf16")}
    if padded:
        return f"the compiler changed layouts, to {', '.join(padded)}"
    # The 950's library has the moves, but none of the vector routines that its compiler calls.
    called = re.findall(r"call @((?:load|store|copy|stride)\w+)" if is_950 else r"call @(\w+)", compiled)
    missing = {routine for routine in called if not library_has(routine, is_950)}
    return missing and f"the compiler's library lacks {', '.join(missing)}"


def functions_in(text):
    return {
        name: whole
        for whole, name in re.findall(
            r"^( *func\.func @(\w+)(?s:.*?))(?=^ *func\.func |\Z)", text, re.MULTILINE
        )
    }


def compiler_environment(work):
    """Stands in for hivmc, without which the compiler tries again and again.

    One of its passes keeps addresses from one function to the next, and may crash when they are used
    again. That is why fusel writes one function to a file. Here it is given many, to save time, and so
    no memory is ever freed.
    """
    for name in ("hivmc", "hivmc-a5"):
        (work / name).write_text('#!/bin/sh\necho "hivmc 0.3.0"\n')
        (work / name).chmod(0o755)
    run(["cc", "-shared", "-fPIC", "-o", work / "keep.so", "-xc", "-"], "void free(void *memory) {}")
    return {"PATH": f"{work}:{os.environ['PATH']}", "LD_PRELOAD": str(work / "keep.so")}


def compile_up_to_hivmc(source, target, environment):
    with tempfile.TemporaryDirectory() as work:
        # In tuning mode it does not give up double buffering when the buffer overflows.
        options = [
            f"--target={target}",
            "--enable-auto-multi-buffer=true",
            "--enable-tuning-mode",
            f"--save-temps={work}",
        ]
        run(
            [*vendor_tool("compile", "950" in target), "-", *options, "-o", f"{work}/none.o"],
            source,
            env=environment,
        )
        return functions_in(Path(work, "module.hivm.opt.mlir").read_text())


def judge(functions, target, environment):
    """Returns what is amiss with these pairs of a name and a text."""
    try:
        compiled = compile_up_to_hivmc(ALIASES + "".join(text for _, text in functions), target, environment)
    except RefusalError as refusal:
        half = len(functions) // 2
        if not half:
            return [f"{functions[0][0]}: {refusal}"]
        return judge(functions[:half], target, environment) + judge(functions[half:], target, environment)
    return [
        f"{name}: {what}"
        for name, text in functions
        if (what := complaint(text, compiled[name], "950" in target))
    ]


def hide(ops, text):
    """Turns statements into operations that no pass knows, which keep their text in an attribute."""

    def hidden(found):
        op, ins, in_types, out, out_type, rest = found.groups("")
        form = f"hivm.hir.{op} ins(INS : {in_types}) outs(OUT : {out_type}){rest}"
        return f'"hidden.op"({ins}, {out}) {{form = "{form}"}} : ({in_types}, {out_type}) -> ()'

    return re.sub(STATEMENT.format(ops), hidden, text, flags=re.MULTILINE)


def reveal(text):
    pattern = r'"hidden\.op"\((.*), (\S+)\) \{form = "(.*)"\}.*'
    return re.sub(pattern, lambda found: found[3].replace("INS", found[1]).replace("OUT", found[2]), text)


def threads_as_copy(found):
    op, source, source_type, result, result_type, rest = found.groups()
    loads = op == "stride_load"
    tensor, tensor_type, tile, tile_type = (
        (source, source_type, result, result_type) if loads else (result, result_type, source, source_type)
    )
    strides, counts = (
        re.search(rf"{word}\(\[(\S+), (\S+) ", rest).groups() for word in ("strides", "numels")
    )
    name = f"%threads{found.start()}_"
    element = re.match(r"memref<\d+x(\w+)", tensor_type)[1]
    view_type = f"memref<?x?x{element}, strided<[?, ?], offset: ?>>"
    lines = [f"{name}{i} = arith.index_cast {word} : i32 to index" for i, word in enumerate(counts + strides)]
    lines.append(
        f"{name}base, {name}offset, {name}size, {name}stride = memref.extract_strided_metadata {tensor} : "
        f"{tensor_type} -> memref<{element}>, index, index, index"
    )
    lines.append(
        f"{name}view = memref.reinterpret_cast {tensor} to offset: [{name}offset], "
        f"sizes: [{name}0, {name}1], strides: [{name}2, {name}3] : {tensor_type} to {view_type}"
    )
    sides = [f"{name}view : {view_type}", f"{tile} : {tile_type}"][:: 1 if loads else -1]
    return "\n".join([*lines, f"linalg.copy ins({sides[0]}) outs({sides[1]})"])


def without_unconverted(source):
    """Neither of the vendor's conversions knows cores, copies within the buffer, or SIMT."""
    text = re.sub(r", #(gm|ub)>", ">", source)
    text = re.sub(r"\)\n +attributes \{hacc.*?\}", ", %core: i64)", text)
    text = re.sub(r"hivm\.hir\.pipe_barrier.*", "", text)
    text = text.replace("hivm.hir.get_block_idx -> i64", "arith.ori %core, %core : i64")
    text = text.replace("hivm.hir.copy", "linalg.copy")
    return re.sub(STATEMENT.format("stride_load|stride_store"), threads_as_copy, text, flags=re.MULTILINE)


def mended(text):
    """The conversions drop a cast's rounding, and for A2 a reduction's NaN."""
    names = {"floor": "floor", "ceil": "ceil", "trunc": "trunc", "rint": "roundeven"}
    text = re.sub(
        r"math\.round (\S+) \{.*?round_mode<(\w+)>.*?\}",
        lambda found: f"math.{names[found[2]]} {found[1]}",
        text,
    )
    text = re.sub(r" \{[^{}\n]*#hfusion[^{}\n]*\}", "", text)
    text = re.sub(r"arith\.(max|min)numf", r"arith.\1imumf", text)
    return text


def plain_mlir(functions, is_950):
    """Each conversion lacks some operations, so what the chip's own leaves goes through the other."""
    text = hide(
        "vbrc" if is_950 else "vcast|vcmp|vnot", without_unconverted("// -----\n".join(functions.values()))
    )
    for converter in (is_950, not is_950):
        text = mended(reveal(run([*vendor_tool("opt", converter), *CONVERT], text)))
    return re.sub(r"^(module \{|\})$", "", text, flags=re.MULTILINE)


def packed_entry(name, source):
    """In LLVM's language: a function that takes the arguments as an array, and their number."""
    parameters = re.search(r"func\.func @\w+\((.*)\)", source)[1]
    types = ["ptr" if kind == "memref" else "i64" for kind in re.findall(r"%\w+: (memref|i64)", parameters)]
    loads = "".join(
        f"%at{i} = getelementptr i64, ptr %all, i64 {i}\n%is{i} = load {kind}, ptr %at{i}\n"
        for i, kind in enumerate(types)
    )
    arguments = "".join(f"{kind} %is{i}, " for i, kind in enumerate(types))
    return (
        f"@{name}.count = constant i32 {len(types)}\n"
        f"define void @{name}.packed(ptr %all, i64 %core) {{\n"
        f"{loads}call void @{name}({arguments}i64 %core)\nret void\n}}\n"
    )


def build_for_cpu(functions, is_950, output):
    upstream = ["mlir-opt-19", "--mlir-disable-threading"]
    text = run([*upstream, "--one-shot-bufferize"], plain_mlir(functions, is_950))
    text = re.sub(
        r"memref\.copy (\S+), (\S+) : (.*) to (.*)", r"linalg.copy ins(\1 : \3) outs(\2 : \4)", text
    )
    text = run(["mlir-translate-19", "--mlir-to-llvmir"], run([*upstream, *TO_LLVM], text))
    text += NARROW_BFLOAT16 + "".join(packed_entry(*function) for function in functions.items())
    with tempfile.NamedTemporaryFile(suffix=".o") as kernels:
        run(["llc-19", "-O0", "--relocation-model=pic", "--filetype=obj", "-o", kernels.name], text)
        run(["cc", "-shared", "-fPIC", "-Wl,-z,defs", "-o", output, kernels.name, HERE / "cores.c", "-lm"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--target", required=True)
    parser.add_argument("--enable-auto-multi-buffer", help="it always is")
    parser.add_argument("--only-convert", action="store_true")
    parser.add_argument("--only-compile", action="store_true")
    parser.add_argument("-o", dest="output", required=True)
    args = parser.parse_args()
    is_950 = "950" in args.target
    functions = {name: text for file in args.files for name, text in functions_in(file.read_text()).items()}
    modules = [list(functions.items())[at : at + MODULE_SIZE] for at in range(0, len(functions), MODULE_SIZE)]
    with (
        tempfile.TemporaryDirectory() as work,
        ThreadPoolExecutor(int(os.environ.get("JOBS") or os.cpu_count())) as pool,
    ):
        built = not args.only_compile and pool.submit(build_for_cpu, functions, is_950, args.output)
        judge_module = functools.partial(
            judge, target=args.target, environment=compiler_environment(Path(work))
        )
        verdicts = pool.map(judge_module, [] if args.only_convert else modules)
        complaints = [line for verdict in verdicts for line in verdict]
        if failure := built and built.exception():
            complaints.append(f"the build for the CPU failed: {failure}")
    sys.exit("\n".join(complaints) or None)


if __name__ == "__main__":
    main()
