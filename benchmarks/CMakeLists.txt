add_executable(benchmark_net
  benchmark_net/between_runs.cc benchmark_net/dimensions.cc benchmark_net/flags.cc
  benchmark_net/formula.cc benchmark_net/inputs.cc benchmark_net/main.cc benchmark_net/nets.cc
  benchmark_net/onnx_inputs.cc benchmark_net/outputs.cc
  benchmark_net/plan.cc benchmark_net/quantized_layers.cc benchmark_net/ranks.cc
  benchmark_net/model.cc)
target_compile_definitions(benchmark_net PRIVATE DOPPIO_VERSION="${PROJECT_VERSION}")
target_link_libraries(benchmark_net PRIVATE doppio gflags glog::glog)
doppio_unite(benchmark_net)
