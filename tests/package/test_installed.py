import os
import shlex
import sys

import pytest

INIT_NET = """op { type: "GivenTensorFill" output: "w"
    arg { name: "shape" ints: [1, 2] } arg { name: "values" floats: [10, 1] } }"""
AMPLIFY = 'op { type: "Amplify" input: "x" output: "y" arg { name: "gain" f: 3 } }'


@pytest.fixture(scope="module", params=["static", "shared"])
def examples(installed, request):
    return installed.cmake("examples", request.param, f"-DLIBRARY=doppio::{request.param}")


@pytest.fixture
def model(tmp_path):
    (tmp_path / "init").write_text(INIT_NET)
    (tmp_path / "net").write_text('op { type: "FC" input: ["x", "w"] output: "y" }')
    return tmp_path / "init", tmp_path / "net"


@pytest.fixture(scope="module")
def host(installed):
    return installed.cmake("tests/package/host", "host")


def test_the_examples(installed, examples, model):
    assert installed.run(examples / "minimal") == "11\n0\n"
    assert installed.run(examples / "threads") == "15\n25\n35\n45\n"
    assert installed.run(examples / "custom_operator") == "y = 6\ndy/dx = 3\n"
    assert installed.run(examples / "predict", *model, "x", "2", "0.5") == "y: 20.5\n"
    assert "'x' float32[1, 1]" in installed.run(examples / "predict", *model, "x", "2", status=1)


def test_benchmark_net_loads_an_operator(installed, examples, tmp_path):
    (tmp_path / "net").write_text(AMPLIFY)
    command = [installed.prefix / "bin/benchmark_net", "--net", tmp_path / "net", "--input=x"]
    command += ["--input_dims=40000", "--iter=1", "--noroofline", "--backward"]
    assert "Amplify" in installed.run(*command, "--load_ops", examples / "libamplify.so")
    library = installed.prefix / "lib/libdoppio.so"
    assert "link it to doppio::plugin" in installed.run(*command, "--load_ops", library, status=1)


def test_python_loads_an_operator(installed, examples):
    script = f"""
import doppio, numpy
from doppio import functional
for _ in range(2):
    doppio.load_operators({str(examples / "libamplify.so")!r})
print(functional.Amplify(numpy.float32([2]), gain=3.0))
try:
    functional.Amplify(numpy.int32([2]))
except doppio.Error as error:
    print(error)"""
    result = installed.run(sys.executable, "-c", script, PYTHONPATH=installed.build / "python")
    assert result.startswith("[6.]\n")
    assert "int32" in result


@pytest.mark.parametrize("kind", ["static", "shared"])
def test_a_host_with_protobuf_flags_and_a_locale_of_its_own(installed, host, kind, tmp_path):
    installed.run("localedef", "-i", "de_DE", "-f", "UTF-8", tmp_path / "de")
    said = installed.run(
        host / f"host_{kind}", "--logtostderr", "--net=mine", LOCPATH=tmp_path, LC_ALL="de"
    )
    listed = installed.run(installed.prefix / "bin/benchmark_net", "--list_ops").splitlines()
    assert f"{len(listed)} operators, decimal mark ," in said
    assert "the host's caffe2.NetDef mine" in said
    if (installed.prefix / "lib/libdoppio_cuda.so").exists():
        assert "cannot be loaded" not in said


def test_pkg_config(installed, model, tmp_path):
    lib = installed.prefix / "lib"
    flags = installed.run(
        "pkg-config", "--cflags", "--libs", "doppio", PKG_CONFIG_PATH=lib / "pkgconfig"
    )
    source, program = installed.root / "examples/predict.c", tmp_path / "predict"
    installed.run("cc", "-std=c99", "-pedantic-errors", source, "-o", program, *shlex.split(flags))
    assert installed.run(program, *model, "x", "1", "1", LD_LIBRARY_PATH=lib) == "y: 11\n"


def test_the_headers_need_no_others(installed, tmp_path):
    include = installed.prefix / "include"
    source = tmp_path / "all.cc"
    source.write_text("".join(f'#include "{header}"\n' for header in include.rglob("*.h")))
    installed.run("c++", "-std=c++20", "-MM", "-I", include, source)


def test_internal_names_are_not_exported(installed):
    names = installed.run("nm", "-DC", "--defined-only", installed.prefix / "lib/libdoppio.so")
    assert " doppio::Workspace::RunNet" in names
    for hidden in [" doppio::ops::", " doppio::internal::Net::", " hwy::", " nlohmann::"]:
        assert not [line for line in names.splitlines() if line[18:].startswith(hidden)]


slow = pytest.mark.skipif("DOPPIO_LARGE_TESTS" not in os.environ, reason="scripts/test --large")


@slow
def test_the_deb(installed, tmp_path):
    installed.run("cpack", "-B", tmp_path, cwd=installed.build)
    (deb,) = tmp_path.glob("doppio_*.deb")
    assert "libdnnl" in installed.run("dpkg-deb", "--field", deb, "Depends")
    installed.run("dpkg-deb", "--extract", deb, tmp_path / "root")
    assert "Relu" in installed.run(tmp_path / "root/usr/bin/benchmark_net", "--list_ops")


@slow
def test_fetch_content(installed):
    options = [f"-DDOPPIO_REPOSITORY=file://{installed.root}", "-DDOPPIO_UNITY=ON"]
    options += ["-DDOPPIO_BUILD_CUDA=OFF", "-DDOPPIO_BUILD_PROGRAMS=OFF"]
    folder = installed.cmake("tests/package/host", "fetched", *options, "-DDOPPIO_SIMD_TARGETS=")
    for kind in ["static", "shared"]:
        assert "operators" in installed.run(folder / f"host_{kind}", LC_ALL="C")
