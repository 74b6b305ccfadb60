target_sources(doppio PRIVATE
  cpu/cores.cc cpu/limits.cc cpu/machine.cc cpu/thread_pool.cc cpu/threads.cc
  gradient/differentiate.cc
  gpu/backend.cc
  graph/arena.cc graph/form.cc graph/graph.cc graph/optimized_net.cc graph/passes.cc
  graph/weights.cc
  mpi/group.cc mpi/traffic.cc
  net/blob_table.cc net/dag.cc net/dataflow.cc net/net.cc net/packed_pool.cc net/placement.cc
  net/fork_and_exit.cc net/random_seed.cc
  net/shape_inference.cc net/step.cc net/streams.cc net/task_graph.cc
  op/arguments.cc op/parsed_op.cc op/reference.cc op/registry.cc op/schema.cc op/specs.cc
  op/undeclared_arguments.cc
  plan/crew.cc plan/plan.cc plan/turns.cc
  profile/benchmark.cc profile/compare.cc profile/describe.cc profile/exports.cc
  profile/json_reader.cc profile/json_report.cc profile/observer.cc profile/roofline.cc
  profile/text_findings.cc profile/text_report.cc profile/text_table.cc profile/timing.cc
  profile/contention.cc profile/verify.cc
  tensor/device.cc tensor/dtype.cc tensor/memory.cc tensor/npy.cc tensor/safetensors.cc
  tensor/shape.cc tensor/tensor.cc tensor/tensor_proto.cc tensor/view.cc)

# The page of a profile becomes one string literal, with its style and its scripts inside.
foreach(part page.html page.css drawing.js charts.js graph.js page.js)
  string(MAKE_C_IDENTIFIER ${part} variable)
  file(READ profile/page/${part} ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS profile/page/${part})
endforeach()
string(CONFIGURE "${page_html}" page @ONLY)
file(CONFIGURE OUTPUT ${DOPPIO_GENERATED_DIR}/doppio/runtime/profile/page.inc
     CONTENT "R\"page(@page@)page\"" @ONLY)
