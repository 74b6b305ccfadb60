// A net's weights: loading them from a checkpoint, and compressing those that are pruned.
#pragma once

#include <string>
#include <vector>

#include "doppio/workspace/workspace.h"

namespace doppio {

struct LoadOptions {
  // Blobs that are the net's data, so that the file need not have them.
  std::vector<std::string> inputs;
  // Lets any blob that the file lacks keep its value, as when the weights are in several files.
  bool allow_incomplete = false;
};

// Feeds the blobs that `net` reads and the safetensors or minidb file has, and returns their names.
// A "layer.weight" comes dense to a net that reads that name, and compressed to one that reads
// "layer.compressed" or "layer.weight.compressed" and the other parts. A 16-bit tensor is
// widened to float32 where an operator needs that. Warns of tensors that the net does not read,
// and throws if it reads none.
//
// It also throws if the file lacks a weight that has a value, such as a random one from the init
// net; docs/checkpoints.md says how weights are told from data. If it throws, no blob has changed.
std::vector<std::string> LoadWeights(const std::string& path, const NetDef& net,
                                     Workspace& workspace, const LoadOptions& options = {});

struct Compression {
  std::vector<std::string> weights;
  size_t bytes_before = 0;
  size_t bytes_after = 0;
};

// "Compressed 2 weights from 64.0 to 18.1 MiB, which saves 45.9 MiB."
std::string ToString(const Compression& compression);

// Rewrites each FC whose weights are at least 30% zeros, and shrink by a quarter, to a BitmaskFC.
// Values that 16 bits hold exactly are stored so. Weights that `keep` names, or that the net uses
// in any other way, are left alone. The dense weights are freed, so a net that has already been
// created must be created again. If it throws, neither the net nor a blob has changed.
Compression CompressPrunedLayers(NetDef& net, Workspace& workspace,
                                 const std::vector<std::string>& keep = {});

namespace internal {
// The blobs from outside that `net` first reads where data goes, with the indices into its tables.
std::vector<std::string> DataInputs(const NetDef& net);
}  // namespace internal

}  // namespace doppio
