target_sources(doppio PRIVATE
  bitmask_tensor.cc checkpoint.cc function.cc gradients.cc operators.cc optimizer.cc predictor.cc pruned_layers.cc
  weights.cc workspace.cc)
