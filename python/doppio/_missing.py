"""Internal: what to say about a part of Caffe2 that doppio lacks."""

SEE_DOCS = "docs/from-caffe2.md lists what is missing"


def missing(name: str) -> str:
    return f"doppio has no {name}; {SEE_DOCS}"
