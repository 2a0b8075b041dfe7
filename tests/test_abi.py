"""Python reads the kernels' declarations with regular expressions. The compiler checks its work."""

import re
import subprocess

import numpy as np
import pytest

from gpuboost.backend import Buffer, abi
from gpuboost.backend.cpu import load_build
from tests.lockstep import build

PRELUDE = """
#include <type_traits>
#include "types.cuh"
#include "platform/cpu.h"
#include "kernels.cuh"

template <class T> struct Bare { using Type = T; };
template <class T> struct Bare<const T*> { using Type = T*; };
template <class Declared, class Parsed>
constexpr bool same = std::is_same_v<typename Bare<Declared>::Type, Parsed>;

template <class... A> std::tuple<typename Bare<A>::Type...> arguments_of(void (*)(A...));
"""


def layout_claims(name, record):
    yield f"sizeof({name}) == {record.dtype.itemsize}"
    for member, kind in record.types.items():
        dtype, offset = record.dtype.fields[member]
        yield f"offsetof({name}, {member}) == {offset}"
        yield f"sizeof({name}::{member}) == {dtype.itemsize}"
        yield f"same<decltype({name}::{member}), {kind}>"
        if not dtype.names and not kind.endswith("*"):
            yield f"std::is_floating_point_v<{kind}> == {int(dtype.kind == 'f')}"
            yield f"std::is_unsigned_v<{kind}> == {int(dtype.kind == 'u')}"


def compiler_errors(claims, declarations=""):
    source = PRELUDE + declarations + "".join(f"static_assert({each});\n" for each in claims)
    flags = ["-std=c++17", "-fsyntax-only", "-w", f"-I{abi.source_folder()}", "-xc++", "-"]
    done = subprocess.run([*build.compiler(), *flags], input=source, capture_output=True, text=True)
    return done.stderr if done.returncode else ""


def test_a_false_claim_fails():
    assert "static assert" in compiler_errors(["sizeof(Pair) == 12"]).replace("_", " ")


def test_every_struct_is_parsed():
    source = "".join(path.read_text() for path in abi.source_folder().glob("types/*"))
    assert len(abi.structs()) == len(re.findall(r"^struct ", source, re.M))


def test_structs_match_the_compiler():
    claims = [claim for item in abi.structs().items() for claim in layout_claims(*item)]
    # A structured binding compiles only if it names every member, even one that hides in padding.
    bindings = "".join(
        f"void bind({name} value) {{ auto [{', '.join(record.types)}] = value; }}\n"
        for name, record in abi.structs().items()
    )
    assert compiler_errors(claims, bindings) == ""


def test_constants_and_enumerators_match_the_compiler():
    assert {"kBins", "kSoftmax", "kWrongClass"} <= abi.constants().keys()
    assert compiler_errors(f"{name} == {value}" for name, value in abi.constants().items()) == ""


def test_argument_records_match_the_compiler():
    claims, structs = [], ""
    for name, kernel in abi.kernels().items():
        types = kernel.arguments.types
        members = "".join(f"{kind} {member}; " for member, kind in types.items())
        structs += f"struct {name}_record {{ {members}}};\n"
        claims += layout_claims(f"{name}_record", kernel.arguments)
        parsed = f"std::tuple<{', '.join(types.values())}>"
        claims.append(f"std::is_same_v<decltype(arguments_of({name})), {parsed}>")
    assert compiler_errors(claims, structs) == ""


def test_every_kernel_is_parsed_and_built():
    sources = "".join(path.read_text() for path in abi.source_folder().glob("*.cu*"))
    assert len(abi.kernels()) == len(re.findall(r"^KERNEL\b", sources, re.M))
    for name, kernel in abi.kernels().items():
        assert hasattr(load_build("baseline"), f"{name}_entry")
        assert kernel.threads in range(32, 1025, 32)


# ---- Packing ----


def buffer_of(kind, address=4096):
    return Buffer(address, 8, abi.dtype(kind))


def gradient_arguments():
    targets = {
        "labels": buffer_of("double", 512),
        "weights": buffer_of("float", 1024),
        "margins": None,
        "stride": 1 << 40,
        "n_outputs": 3,
    }
    return {"gh": buffer_of("Pair")[2:], "loss": 2, "targets": targets}


def pack(arguments):
    return abi.kernels()["compute_gradients"].arguments.pack(arguments)


def test_packing_follows_the_declaration():
    packed = pack(gradient_arguments())
    assert packed.tolist() == [((512, 1024, 0, 1 << 40, 3), 2, 4096 + 2 * 8)]


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("change", [dict.popitem, lambda members: members.update(extra=1)])
def test_packing_rejects_a_missing_or_unknown_member(nested, change):
    arguments = gradient_arguments()
    change(arguments["targets"] if nested else arguments)
    with pytest.raises(TypeError, match="Targets takes" if nested else "compute_gradients takes"):
        pack(arguments)


@pytest.mark.parametrize("kind", ["double", "i64", "Job"])
def test_packing_rejects_another_type_of_the_same_size(kind):
    with pytest.raises(TypeError, match=r"gh is Pair\*"):
        pack(gradient_arguments() | {"gh": buffer_of(kind)})


def test_packing_rejects_a_wrong_buffer_inside_a_struct():
    arguments = gradient_arguments()
    arguments["targets"]["weights"] = Buffer(1024, 8, np.dtype(np.float64))
    with pytest.raises(TypeError, match=r"weights is float\*, but got a buffer of float64"):
        pack(arguments)


def test_packing_rejects_a_number_that_does_not_fit():
    with pytest.raises(OverflowError):
        pack(gradient_arguments() | {"loss": 1 << 31})
