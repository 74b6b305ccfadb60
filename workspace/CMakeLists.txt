target_sources(doppio PRIVATE function.cc gradients.cc operators.cc predictor.cc workspace.cc)
