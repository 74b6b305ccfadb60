import os

import numpy as np
import pytest

PLAN = """
name: "doubling"
network { name: "start" op { type: "Load" output: "w" arg { name: "db" s: "w.minidb" } } }
network { name: "double" op { type: "Add" input: "w" input: "w" output: "w" } }
execution_step { network: "start" }
execution_step { network: "double" num_iter: 3 }
"""
SAVE = """
op { type: "ConstantFill" output: "w" arg { name: "value" f: 1.5 } }
op { type: "Save" input: "w" arg { name: "db" s: "%s" } arg { name: "absolute_path" i: %d } }
"""


def test_a_plan_is_timed_by_net(program):
    init = program.net(SAVE % ("w.minidb", 0), "init")
    flags = ["--init_net", init, "--output=w", "--output_format=npy"]
    report = program.run("--plan", program.net(PLAN), *flags).stdout.splitlines()
    report = [line for line in report if not line.startswith("warning")]
    assert report[0].startswith("plan 'doubling' took")
    assert [line.split()[:2] for line in report[3:]] == [["start", "1"], ["double", "3"]]
    assert np.load(program.folder / "w.npy") == 12
    assert "does not go with --plan" in program.error("--plan", program.net(PLAN), "--opt=1")


def test_a_plan_without_its_cores_says_so_first(program):
    flags = ["--init_net", program.net(SAVE % ("w.minidb", 0), "init"), "--plan", program.net(PLAN)]
    report = program.run(*flags, f"--threads={os.cpu_count() + 1}").stdout
    assert report.startswith("warning   the run did not have the cores to itself")


@pytest.fixture
def outside(tmp_path_factory):
    return tmp_path_factory.mktemp("outside") / "w"


def test_no_net_writes_outside_the_folder_unasked(program, outside):
    outside.write_text("precious")
    save = SAVE % (outside, 1)
    plain = program.net('op { type: "ConstantFill" output: "y" }', "plain")
    branch = f"""op {{ type: "ConstantFill" output: "c" arg {{ name: "dtype" i: 5 }} }}
        op {{ type: "If" input: "c" arg {{ name: "then_net" n {{ }} }}
              arg {{ name: "else_net" n {{ {save} }} }} }}"""
    plan = (
        f'network {{ name: "n" {save} }} execution_step {{ network: "n" create_workspace: true }}'
    )
    for flags in [
        ["--net", program.net(save)],
        ["--net", program.net(save), "--verify"],
        ["--net", program.net(save), f"--allow_writes={outside}2,"],
        ["--net", program.net(SAVE % (f"../{outside.parent.name}/w", 0), "relative")],
        ["--net", program.net(branch, "branch")],
        ["--net", plain, "--init_net", program.net(save)],
        ["--net", plain, "--vs", program.net(save)],
        ["--plan", program.net(plan, "plan")],
    ]:
        assert "outside the root folder" in program.error(*flags)
    (program.folder / "y").symlink_to(outside)
    assert "leads out of the folder" in program.error("--net", plain, "--output=y")
    assert outside.read_text() == "precious"


def test_writes_can_be_allowed_and_reads_need_not_be(program, outside):
    program.profile("--net", program.net(SAVE % (outside, 1)), "--allow_writes", outside.parent)
    negative = 'op { type: "Negative" input: "w" output: "y" }'
    load = f"""op {{ type: "Load" output: "w" arg {{ name: "db" s: "{outside}" }}
                     arg {{ name: "absolute_path" i: 1 }} }}"""
    for source in [["--weights", outside], ["--init_net", program.net(load, "init")]]:
        program.profile("--net", program.net(negative), *source, "--output_format=npy")
        assert np.load(program.folder / "y.npy") == -1.5


def test_a_weight_that_the_file_lacks_is_named(program):
    init = program.net(SAVE % ("w.minidb", 0) + 'op { type: "GaussianFill" output: "b" }', "init")
    net = program.net('op { type: "Add" input: ["w", "b"] output: "y" }')
    flags = ["--net", net, "--init_net", init, "--weights=w.minidb"]
    assert "w.minidb lacks 'b'" in program.error(*flags)
    assert program.profile(*flags, "--allow_incomplete")["operators"]
    assert program.profile(*flags, "--input=b", "--input_dims=1")["operators"]


def test_the_seed_is_fixed_on_every_path(program):
    fill = 'op { type: "GaussianFill" output: "r" arg { name: "shape" ints: 4 } }'
    net = ["--net", program.net(fill + 'op { type: "Add" input: ["x", "r"] output: "y" }')]
    net += ["--input=x", "--input_dims=4", "--iter=2", "--warmup=0", "--noroofline", "--output=y"]
    plan = program.net(f'network {{ name: "n" {fill} }} execution_step {{ network: "n" }}', "plan")

    def drawn(*flags):
        program.run(*flags)
        return (program.folder / ("r" if "--plan" in flags else "y")).read_bytes()

    for flags in [net, [*net, "--opt=1"], [*net, "--verify"], ["--plan", plan, "--output=r"]]:
        assert drawn(*flags) == drawn(*flags) != drawn(*flags, "--seed=1")
