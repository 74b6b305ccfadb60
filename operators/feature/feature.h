// What the operators on features share. Most run only on the CPU, and size their own results.
#pragma once

#include <cstring>

#include "doppio/operators/checks.h"
#include "doppio/operators/feature/layouts.h"

namespace doppio::ops {

// Its Infer returns the CPU's kernel itself.
struct FeatureOperator {
  struct Params {
    Kernel::Function run;
    size_t scratch_bytes = 0;
    double flops = 0;
  };

  static double Flops(const Params& params) { return params.flops; }
  static Kernel Cpu(const Params& params, const CpuDevice&) {
    return {"features", params.run, params.scratch_bytes};
  }
};

// Those of an operator that also has a CUDA kernel, which is prepared from one of layouts.h.
template <class Layout>
struct FeatureParams : FeatureOperator::Params {
  Layout layout;
};

// One that prepares data, so that a backward pass ends there.
struct ConstantFeature : FeatureOperator {
  static void Gradient(Backward&) {}
};

inline constexpr std::string_view kFeatureLengthsDoc = "A vector: the size of each segment.";

// The number of its elements. Throws unless it is a vector.
int64_t FeatureCount(const InputSpec& vector);

inline SegmentLengths FeatureLengths(const InputSpec& lengths) {
  return {FeatureCount(lengths), IndexTypeOf(lengths)};
}

template <class T>
T* ResizedFeature(const Buffers& io, int output, const Shape& shape) {
  return static_cast<T*>(io.late->Resize(output, shape));
}

// As std::fill_n, which g++ does not vectorise at -O2.
template <class T>
T* FillFeature(T* first, int64_t count, T value) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) first[i] = value;
  return first + count;
}

// The rows of a tensor of any type.
class FeatureRows {
 public:
  // The axes before `row_axis` count the rows.
  explicit FeatureRows(const InputSpec& x, int row_axis = 1);

  int64_t count() const { return count_; }
  int64_t inner() const { return row_.elements(); }
  size_t row_bytes() const { return bytes_; }
  Shape ShapeOf(const Shape& rows) const { return rows.Append(row_); }

  // Gives the first output `rows` rows, which are going to be copies of those in `x`.
  void* Resize(const Buffers& io, const void* x, int64_t rows) const;

  void Copy(const void* from, int64_t first, void* to, int64_t target, int64_t rows = 1) const {
    const std::byte* source = static_cast<const std::byte*>(from) + first * bytes_;
    std::byte* destination = static_cast<std::byte*>(to) + target * bytes_;
    if (rows * bytes_ == sizeof(float))
      return void(std::memcpy(destination, source, sizeof(float)));
    if (dtype_ == DType::kString)
      return internal::CopyElements(dtype_, source, rows * inner(), destination);
    if (rows * bytes_ > 0) std::memcpy(destination, source, rows * bytes_);
  }

  // Copies one row `times` times.
  void Repeat(const void* from, int64_t row, void* to, int64_t target, int64_t times) const;

 private:
  DType dtype_;
  int64_t count_;
  Shape row_;
  size_t bytes_;
};

}  // namespace doppio::ops
