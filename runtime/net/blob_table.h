// Internal: the named tensors of a workspace.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "doppio/runtime/tensor/tensor.h"

namespace doppio::internal {

struct Blob {
  // Whoever writes `tensor` counts it here, which is what keeps a packed copy from going stale.
  uint64_t writes = 0;
  Tensor tensor;
};

// Blobs never move or go away, so nets hold plain pointers to them. A name is looked up here
// first and then in the parent.
class BlobTable {
 public:
  explicit BlobTable(std::shared_ptr<BlobTable> parent = nullptr) : parent_(std::move(parent)) {}

  // Null if there is none.
  Blob* Find(std::string_view name);

  Blob& FindOrAdd(std::string_view name);

  // Sorted, with the parent's.
  std::vector<std::string> Names() const;

  // "blob 'dta' does not exist; did you mean 'data'?" `upcoming` may be suggested too.
  std::string MissingMessage(std::string_view name,
                             const std::unordered_set<std::string_view>& upcoming = {}) const;

 private:
  std::shared_ptr<BlobTable> parent_;
  std::map<std::string, Blob, std::less<>> blobs_;
};

}  // namespace doppio::internal
