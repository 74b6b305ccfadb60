// Internal: copies of blobs on the devices that read them. A blob lives where it was last written.
#pragma once

#include <map>
#include <optional>

#include "doppio/runtime/net/blob_table.h"

namespace doppio::internal {

class DeviceCopy {
 public:
  DeviceCopy(const Blob& blob, Device device) : blob_(blob), device_(device) {}

  // Where the copy will be, for as long as the blob keeps its spec.
  const void* Reserve() {
    ResizeOn(device_, blob_.tensor().spec(), copy_);
    return copy_.data();
  }

  bool stale() const { return !blob_.UnchangedSince(writes_); }

  const Tensor& Refreshed() {
    if (stale()) AssignOn(device_, blob_.tensor(), copy_);
    writes_ = blob_.writes();
    return copy_;
  }

  void Free() {
    copy_ = Tensor();
    writes_.reset();
  }

 private:
  const Blob& blob_;
  Device device_;
  Tensor copy_;
  std::optional<uint64_t> writes_;
};

// Each workspace has its own, so that reading a parent's blob never changes the parent.
class DeviceCopies {
 public:
  // It never moves or goes away.
  DeviceCopy& Of(const Blob& blob, Device device) {
    return copies_[&blob].try_emplace(device, blob, device).first->second;
  }

  // The blob's value on `device`.
  const Tensor& Read(const Blob& blob, Device device) {
    return blob.tensor().device() == device ? blob.tensor() : Of(blob, device).Refreshed();
  }

  // For a blob that has lost its value.
  void Free(const Blob& blob) {
    for (auto& [device, copy] : copies_[&blob]) copy.Free();
  }

 private:
  std::map<const Blob*, std::map<Device, DeviceCopy>> copies_;
};

}  // namespace doppio::internal
