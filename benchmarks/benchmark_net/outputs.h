// Writing blobs and nets to files.
#pragma once

#include "doppio/benchmarks/benchmark_net/flags.h"
#include "doppio/workspace/workspace.h"

namespace doppio::benchmark_net {

class OutputFiles {
 public:
  // Checks the names and makes the folder, so that a mistake shows before the benchmark.
  // `net_outputs` are written when the flags ask for files but name no blob.
  OutputFiles(const Settings& settings, const std::vector<std::string>& net_outputs,
              const Workspace& workspace);

  void Write(const Workspace& workspace) const;

 private:
  OutputFormat format_;
  std::map<std::string, std::string> blob_by_path_;
};

// Writes the files of --save_net, --save_weights and --save_inputs.
void SaveModel(const Settings& settings, const NetDef& net, const Workspace& workspace);

}  // namespace doppio::benchmark_net
