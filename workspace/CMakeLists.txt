target_sources(doppio PRIVATE
  averaging.cc bitmask_tensor.cc blob_files.cc c_api.cc checkpoint.cc collective_actions.cc
  control_actions.cc data_parallel.cc file_actions.cc function.cc gradients.cc minidb.cc
  minidb_records.cc operators.cc optimizer.cc predictor.cc pruned_layers.cc runners.cc weights.cc
  workspace.cc)
