target_sources(doppio PRIVATE
  cpu/machine.cc cpu/threads.cc
  gradient/differentiate.cc
  gpu/backend.cc
  graph/arena.cc graph/graph.cc graph/optimized_net.cc graph/passes.cc graph/weights.cc
  net/blob_table.cc net/dataflow.cc net/net.cc net/placement.cc net/shape_inference.cc
  net/step.cc net/streams.cc
  op/arguments.cc op/parsed_op.cc op/reference.cc op/registry.cc op/schema.cc op/specs.cc
  profile/benchmark.cc profile/json_report.cc profile/text_report.cc profile/text_table.cc
  profile/timing.cc
  tensor/device.cc tensor/dtype.cc tensor/memory.cc tensor/npy.cc tensor/safetensors.cc
  tensor/shape.cc tensor/tensor.cc tensor/tensor_proto.cc)
