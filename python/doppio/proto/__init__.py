"""Protobuf messages that are wire- and text-compatible with Caffe2's."""
