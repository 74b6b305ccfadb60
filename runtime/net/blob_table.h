// Internal: the named values of a workspace.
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

  // A count by which a packed or device copy can tell that it is stale. A bound blob has none,
  // since the application may write to it at any time.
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
    const bool same_spec = tensor_.spec() == spec && tensor_.device() == device;
    if (same_spec && tensor_.data() == data) return;
    bound_ = false;
    string_reservation_ = {};
    if (same_spec && may_move()) return;
    if (IsShared(tensor_)) may_move_ = true;
    ++table_epoch_;
  }

  void Set(Tensor&& value) {
    Replace([&](Tensor& tensor) { tensor = std::move(value); });
  }
  // Both leave it with no value.
  void Clear() { Set({}); }
  Tensor Take();

  // Uses the application's memory, until the blob is replaced or changes its spec or device.
  void Bind(Tensor borrowed) {
    Set(std::move(borrowed));
    bound_ = true;
  }

  // Copies `value`, and moves to its device. A bound blob of the same spec stays bound.
  void Assign(const Tensor& value) {
    Replace([&](Tensor& tensor) {
      if (bound_ && value.spec() == tensor.spec())
        return CopyInto(value, MutableTensorView(tensor));
      tensor = value;
    });
  }

  // Takes the value of `source` by sharing its memory, until either is written. Returns false if it
  // has to be copied instead.
  bool Share(Blob& source);

  // Whether it has ever shared memory. A write may then move it without a change of the epoch.
  bool may_move() const { return may_move_; }
  bool shared() const { return may_move() && IsShared(tensor_); }

  // Returns memory of its own for a kernel to write to.
  void* Resized(const TensorSpec& spec, Device device) {
    if (tensor_.spec() != spec || tensor_.device() != device || shared()) {
      Replace([&](Tensor& tensor) { ResizeOn(device, spec, tensor); });
    }
    return tensor_.data();
  }

  // Strings are on the heap, where the memory limit does not see them. This reserves as many bytes,
  // which are never touched.
  void ReserveForStrings();

 private:
  uint64_t writes_ = 0;
  bool bound_ = false;
  std::atomic<bool> may_move_ = false;  // Several readers may share it at once.
  Tensor tensor_;
  Memory string_reservation_;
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
    return epoch_.load(std::memory_order_acquire) + (parent_ ? parent_->epoch() : 0);
  }

  // Null if there is none.
  Blob* Find(std::string_view name);
  // Throws if there is none.
  Blob& Get(std::string_view name);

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
