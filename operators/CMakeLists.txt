target_sources(doppio PRIVATE
  builtin.cc
  bitmask/bitmask_cpu.cc bitmask/bitmask_fc.cc bitmask/bitmask_fc_cpu.cc bitmask/layout.cc
  bitmask/layout_cpu.cc
  common/bytes_cpu.cc common/chain.cc common/in_float32_cpu.cc common/walk.cc common/window.cc
  conv/conv.cc conv/conv_cpu.cc conv/direct_cpu.cc conv/direct_filter_gradient_cpu.cc
  conv/direct_input_gradient_cpu.cc conv/sliding_line_cpu.cc conv/staging_cpu.cc
  conv/transposed.cc
  elementwise/activations.cc elementwise/binary_cpu.cc elementwise/binary_gradient.cc
  elementwise/binary_gradient_cpu.cc elementwise/broadcast.cc elementwise/casts.cc
  elementwise/combinations.cc elementwise/comparisons.cc elementwise/pointwise_cpu.cc
  elementwise/unary.cc
  entmax/entmax.cc entmax/entmax_cpu.cc entmax/family.cc entmax/loss.cc entmax/loss_cpu.cc
  entmax/mapping_chain.cc entmax/row_pass_cpu.cc
  fill/fill.cc fill/fill_cpu.cc fill/random_cpu.cc
  fused/bottleneck.cc fused/depthwise_cpu.cc fused/elementwise_chain.cc
  fused/elementwise_chain_cpu.cc fused/packed.cc fused/packed_cpu.cc
  index/lookups.cc index/rows.cc index/segments.cc index/segments_cpu.cc index/selections.cc
  linear/fc.cc linear/gemm.cc linear/gemm_cpu.cc linear/matmul.cc
  loss/classification.cc loss/pairs.cc
  movement/concat.cc movement/concat_cpu.cc movement/rearrange.cc movement/rearrange_cpu.cc
  movement/rearrangements.cc movement/resample_cpu.cc movement/resamplings.cc movement/shapes.cc
  movement/transpose_cpu.cc
  norm/batch_norm.cc norm/lrn_cpu.cc norm/normalization.cc norm/sample_norms.cc norm/softmax_cpu.cc
  norm/vector_norms.cc
  optimizer/dense.cc optimizer/row_update_cpu.cc optimizer/schedule.cc optimizer/sparse.cc
  passes/chain_elementwise.cc passes/channels_last.cc passes/epilogues.cc passes/join_layers.cc
  passes/pack_weights.cc passes/passes.cc passes/simplify.cc
  pool/pool.cc pool/pool_cpu.cc pool/pool_gradient_cpu.cc pool/sliding.cc
  reduce/ends.cc reduce/norms.cc reduce/reduce.cc reduce/reduction_cpu.cc reduce/reduction_walk.cc
  strips/by_column_cpu.cc strips/filters.cc strips/grid.cc strips/multiply_cpu.cc strips/pack_cpu.cc
  strips/small_product_cpu.cc
  toolkit/loop_cpu.cc toolkit/map_cpu.cc toolkit/recipe.cc toolkit/sum_cpu.cc
  winograd/cost.cc winograd/filter_gradient.cc winograd/forward.cc winograd/gradient_guard.cc
  winograd/magnitudes_cpu.cc winograd/output_guard.cc winograd/patches_cpu.cc
  winograd/tiling.cc winograd/transforms_cpu.cc winograd/winograd.cc)

# Padding a row must not change its bits, so the compiler may not fuse a product with a sum in one
# loop and leave them apart in another.
set_source_files_properties(entmax/row_pass_cpu.cc TARGET_DIRECTORY doppio
  PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
