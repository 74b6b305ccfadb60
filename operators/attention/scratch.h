// Cuts a kernel's scratch memory into arrays.
#pragma once

#include "doppio/runtime/tensor/memory.h"

namespace doppio::ops {

// Without memory it gives null pointers and only adds up the sizes. So the code that lays out the
// arrays also says how much they need.
class Carver {
 public:
  explicit Carver(std::byte* memory = nullptr) : memory_(memory) {}

  template <class T>
  T* Take(int64_t count) {
    T* first = memory_ != nullptr ? reinterpret_cast<T*>(memory_ + bytes_) : nullptr;
    bytes_ += internal::AlignUp(count * sizeof(T));
    return first;
  }

  size_t bytes() const { return bytes_; }

 private:
  std::byte* memory_;
  size_t bytes_ = 0;
};

}  // namespace doppio::ops
