"""Holds --help, the definitions of the flags and the manual to each other."""

import re


def help_groups(program):
    _, _, *groups = program.run("--help").stdout.split("\n\n")
    return {group.splitlines()[0]: re.findall(r"^  --(\w+)", group, re.M) for group in groups}


def test_help_has_the_groups_and_flags_of_the_manual(program):
    manual = (program.root / "docs/benchmark-net.md").read_text()
    flags = manual.split("\n## Flags\n")[1].split("\n## ")[0]
    documented = []
    for section in flags.split("\n### ")[1:]:
        first_column = " ".join(re.findall(r"^\| (`.*?) \|", section, re.M))
        documented.append((section.splitlines()[0], set(re.findall(r"`--(\w+)", first_column))))
    assert [(title, set(names)) for title, names in help_groups(program).items()] == documented


def test_help_lists_every_flag_once(program):
    paths = (program.root / "benchmarks/benchmark_net").rglob("*.cc")
    sources = "".join(path.read_text() for path in paths)
    defined = re.findall(r"^(?:FLAG\(\s*\w+,|DEFINE_\w+\()\s*(\w+)", sources, re.M)
    listed = [name for names in help_groups(program).values() for name in names]
    assert listed[0] == "net"
    assert sorted(listed) == sorted(defined)


def test_help_opens_with_three_examples_and_fits_a_terminal(program):
    text = program.run("--help").stdout
    examples = text.split("\n\n")[1]
    assert examples.count("\n  benchmark_net --net ") == 3
    listed = {name for names in help_groups(program).values() for name in names}
    assert set(re.findall(r"--(\w+)", text)) == listed
    assert max(map(len, text.splitlines())) <= 80
