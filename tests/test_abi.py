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
    sources = "".join(path.read_text() for path in abi.source_folder().rglob("*.cu*"))
    assert len(abi.kernels()) == len(re.findall(r"^KERNEL\b", sources, re.M))
    for name, kernel in abi.kernels().items():
        assert hasattr(load_build("baseline"), f"{name}_entry")
        assert kernel.threads in range(32, 1025, 32)


# ---- Packing ----


def buffer_of(kind, address=4096):
    return Buffer(address, 8, abi.dtype(kind))


def walk_arguments():
    forest = {"routes": buffer_of("Route", 512), "values": buffer_of("double", 1024)}
    bins = {"by_column": None, "values": None, "stride": 1 << 40, "n_rows": 5, "n_columns": 6}
    return {
        "margins": buffer_of("double")[2:],
        "n_outputs": 2,
        "n_trees": 3,
        "roots": None,
        "bins": bins,
        "forest": forest | {"sets": None, "thresholds": None},
    }


def pack(arguments):
    return abi.kernels()["add_forest"].arguments.pack(arguments)


def test_packing_follows_the_declaration():
    arguments = walk_arguments()
    expected = [((0, 0, 1 << 40, 5, 6), 4096 + 2 * 8, 2, 0, 3, (512, 1024, 0, 0))]
    assert pack(arguments).tolist() == expected
    assert pack(arguments | {"bins": abi.Packed("Bins", arguments["bins"])}).tolist() == expected


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("change", [dict.popitem, lambda members: members.update(extra=1)])
def test_packing_rejects_a_missing_or_unknown_member(nested, change):
    arguments = walk_arguments()
    change(arguments["bins"] if nested else arguments)
    with pytest.raises(TypeError, match="Bins takes" if nested else "add_forest takes"):
        pack(arguments)


@pytest.mark.parametrize("kind", ["Pair", "i64", "Job"])
def test_packing_rejects_another_type_of_the_same_size(kind):
    with pytest.raises(TypeError, match=r"margins is double\*"):
        pack(walk_arguments() | {"margins": buffer_of(kind)})


def test_packing_rejects_a_wrong_buffer_inside_a_struct():
    arguments = walk_arguments()
    arguments["forest"]["values"] = Buffer(1024, 8, np.dtype(np.float32))
    with pytest.raises(TypeError, match=r"values is double\*, but got a buffer of float32"):
        pack(arguments)


def test_packing_rejects_a_number_that_does_not_fit():
    with pytest.raises(OverflowError):
        pack(walk_arguments() | {"n_trees": 1 << 31})
