target_sources(doppio PRIVATE gradients.cc operators.cc workspace.cc)
