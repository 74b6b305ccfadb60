target_sources(doppio PRIVATE
  builtin.cc
  bitmask/bitmask_cpu.cc bitmask/bitmask_fc.cc bitmask/bitmask_fc_cpu.cc bitmask/layout.cc
  bitmask/layout_cpu.cc
  common/bytes_cpu.cc common/chain.cc common/in_float32_cpu.cc common/walk.cc common/window.cc
  conv/conv.cc conv/conv_cpu.cc conv/direct_cpu.cc
  elementwise/binary_cpu.cc elementwise/binary_gradient.cc elementwise/binary_gradient_cpu.cc
  elementwise/broadcast.cc elementwise/pointwise_cpu.cc
  entmax/entmax.cc entmax/entmax_cpu.cc entmax/family.cc entmax/loss.cc entmax/loss_cpu.cc
  entmax/mapping_chain.cc entmax/row_pass_cpu.cc
  fill/fill.cc fill/fill_cpu.cc fill/random_cpu.cc
  linear/fc.cc linear/gemm.cc linear/gemm_cpu.cc linear/matmul.cc
  movement/concat.cc movement/concat_cpu.cc
  norm/batch_norm_cpu.cc norm/lrn_cpu.cc norm/softmax_cpu.cc
  onednn/primitive.cc
  pool/pool.cc pool/pool_cpu.cc pool/pool_gradient_cpu.cc pool/sliding.cc
  reduce/reduce.cc reduce/reduction_cpu.cc reduce/reduction_walk.cc)
