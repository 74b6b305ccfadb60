target_sources(doppio PRIVATE
  bitmask_tensor.cc blob_files.cc c_api.cc checkpoint.cc control_actions.cc file_actions.cc
  function.cc gradients.cc minidb.cc operators.cc optimizer.cc predictor.cc pruned_layers.cc
  runners.cc weights.cc workspace.cc)
