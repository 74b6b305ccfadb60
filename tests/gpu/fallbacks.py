"""Checks that a net ran on the GPU."""


def assert_no_fallback(profile):
    """Takes a Profile, or its JSON. Shape arithmetic and bookkeeping are no fallbacks."""
    operators = (profile if isinstance(profile, dict) else profile.to_dict())["operators"]
    assert [op["type"] for op in with_nested(operators) if op["fell_back"]] == []
    assert any(op["device"].startswith("cuda") for op in with_nested(operators))


def with_nested(operators):
    for op in operators:
        yield op
        yield from with_nested(op.get("nested", []))
