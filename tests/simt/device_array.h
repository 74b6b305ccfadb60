// For tests: an array on the emulated GPU. Its copies and its release go through the legacy stream.
#pragma once

#include <cuda_runtime_api.h>

#include <vector>

namespace doppio::simt {

template <class T>
class DeviceArray {
 public:
  explicit DeviceArray(const std::vector<T>& values) : size_(values.size()) {
    cudaMalloc(&data_, size_ * sizeof(T));
    cudaMemcpyAsync(data_, values.data(), size_ * sizeof(T), cudaMemcpyHostToDevice, nullptr);
    cudaStreamSynchronize(nullptr);
  }
  // Uninitialised.
  explicit DeviceArray(size_t size) : size_(size) { cudaMalloc(&data_, size_ * sizeof(T)); }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFreeAsync(data_, nullptr); }

  T* data() const { return static_cast<T*>(data_); }

  std::vector<T> Fetch() const {
    std::vector<T> values(size_);
    cudaMemcpyAsync(values.data(), data_, size_ * sizeof(T), cudaMemcpyDeviceToHost, nullptr);
    cudaStreamSynchronize(nullptr);
    return values;
  }

 private:
  size_t size_;
  void* data_ = nullptr;
};

}  // namespace doppio::simt
