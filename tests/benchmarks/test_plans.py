import numpy as np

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
    assert report[0].startswith("plan 'doubling' took")
    assert [line.split()[:2] for line in report[3:]] == [["start", "1"], ["double", "3"]]
    assert np.load(program.folder / "w.npy") == 12
    assert "does not go with --plan" in program.error("--plan", program.net(PLAN), "--opt=1")


def test_weights_come_from_a_minidb_and_only_absolute_path_leaves_the_folder(
    program, tmp_path_factory
):
    outside = tmp_path_factory.mktemp("outside") / "w"
    relative = f"../{outside.parent.name}/w"
    assert "outside the root folder" in program.error("--net", program.net(SAVE % (relative, 0)))
    program.profile("--net", program.net(SAVE % (outside, 1)))
    net = program.net('op { type: "Negative" input: "w" output: "y" }')
    program.profile("--net", net, "--weights", outside, "--output_format=npy")
    assert np.load(program.folder / "y.npy") == -1.5
