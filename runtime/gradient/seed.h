// Where a backward pass starts, and what it yields.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

namespace doppio {

// A blob to differentiate, and the blob that holds its gradient. Without one it is all ones.
struct GradientSeed {
  GradientSeed(const char* blob) : blob(blob) {}
  GradientSeed(std::string blob) : blob(std::move(blob)) {}
  GradientSeed(std::string blob, std::string gradient)
      : blob(std::move(blob)), gradient(std::move(gradient)) {}

  std::string blob;
  std::optional<std::string> gradient;
};

// From a blob to the blob that will hold its gradient.
using GradientMap = std::map<std::string, std::string>;

// A gradient that is zero but for some rows: values[i] is added to row indices[i]. Both are blobs.
struct GradientSlice {
  std::string indices;
  std::string values;
};

// No blob is in both.
struct Gradients {
  GradientMap dense;
  std::map<std::string, GradientSlice> sparse;
};

}  // namespace doppio
