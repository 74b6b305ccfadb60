"""What scripts take from caffe2.python.utils to edit a NetDef."""

from doppio._graph.operators import MakeArgument

__all__ = ["MakeArgument"]
