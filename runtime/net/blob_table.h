// Internal: the named tensors of a workspace.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "doppio/base/name_map.h"
#include "doppio/runtime/tensor/view.h"

namespace doppio::internal {

class Blob {
 public:
  explicit Blob(std::atomic<uint64_t>& table_epoch) : table_epoch_(table_epoch) {}

  const Tensor& tensor() const { return tensor_; }

  // What keeps a packed copy from going stale. Nothing if the application may write unseen.
  std::optional<uint64_t> writes() const { return bound_ ? std::nullopt : std::optional(writes_); }
  bool UnchangedSince(std::optional<uint64_t> writes) const { return !bound_ && writes == writes_; }
  void CountWrite() { ++writes_; }

  // Calls `change(tensor)`, which is the only way to change it. If that throws, the spec and the
  // memory must be as they were.
  template <class Change>
  void Replace(const Change& change) {
    const TensorSpec spec = tensor_.spec();
    const void* data = tensor_.data();
    const Device device = tensor_.device();
    CountWrite();
    change(tensor_);
    if (tensor_.data() != data || tensor_.spec() != spec || tensor_.device() != device) {
      bound_ = false;
      ballast_ = {};
      ++table_epoch_;
    }
  }

  // Puts it over the application's memory, until it needs other memory.
  void Bind(Tensor borrowed) {
    Replace([&](Tensor& tensor) { tensor = std::move(borrowed); });
    bound_ = true;
  }

  // Copies `value`, on that one's device. A bound blob stays so if it can.
  void Assign(const Tensor& value) {
    Replace([&](Tensor& tensor) {
      if (bound_ && value.spec() == tensor.spec())
        return CopyInto(value, MutableTensorView(tensor));
      tensor = value;
    });
  }

  // Makes room for a kernel to write to.
  void* Resized(const TensorSpec& spec, Device device) {
    if (tensor_.spec() != spec || tensor_.device() != device) {
      Replace([&](Tensor& tensor) { ResizeOn(device, spec, tensor); });
    }
    return tensor_.data();
  }

  // Strings are on the heap, where the memory limit does not see them. This sets their size aside,
  // in memory that is never touched.
  void CountStrings();

 private:
  uint64_t writes_ = 0;
  bool bound_ = false;
  Tensor tensor_;
  Memory ballast_;
  std::atomic<uint64_t>& table_epoch_;
};

// Blobs never move or go away, so nets hold plain pointers to them. A name is looked up here
// first and then in the parent.
class BlobTable {
 public:
  explicit BlobTable(std::shared_ptr<BlobTable> parent = nullptr) : parent_(std::move(parent)) {}
  BlobTable(const BlobTable&) = delete;

  // Grows whenever a blob, or one of the parent's, changes its spec, device or memory.
  uint64_t epoch() const {
    return epoch_.load(std::memory_order_relaxed) + (parent_ ? parent_->epoch() : 0);
  }

  // Null if there is none.
  Blob* Find(std::string_view name);

  Blob& FindOrAdd(std::string_view name);

  // In this table, where it hides any of the parent's.
  Blob& Own(std::string_view name);

  // Sorted, with the parent's.
  std::vector<std::string> Names() const;

  // "blob 'dta' does not exist; did you mean 'data'?" `upcoming` may be suggested too.
  std::string MissingMessage(std::string_view name,
                             std::vector<std::string_view> upcoming = {}) const;

 private:
  std::atomic<uint64_t> epoch_ = 0;  // A plan's threads write different blobs at once.
  std::shared_ptr<BlobTable> parent_;
  NameMap<Blob> blobs_;
};

}  // namespace doppio::internal
