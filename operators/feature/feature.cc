#include "doppio/operators/feature/feature.h"

namespace doppio::ops {

int64_t FeatureCount(const InputSpec& vector) {
  Require(vector.shape.rank() == 1, "{} must be a vector", vector);
  return vector.shape[0];
}

FeatureRows::FeatureRows(const InputSpec& x, int row_axis)
    : dtype_(x.dtype),
      count_(x.shape.Before(x.Axis(row_axis - 1) + 1).elements()),
      row_(x.shape.From(row_axis)),
      bytes_(TensorSpec(dtype_, row_).bytes()) {}

// Shapes do not tell how much memory strings take. At worst the longest is repeated throughout.
void* FeatureRows::Resize(const Buffers& io, const void* x, int64_t rows) const {
  const Shape shape = ShapeOf({rows});
  if (dtype_ == DType::kString) {
    size_t longest = 0;
    for (const std::string& text : std::span(static_cast<const std::string*>(x), count_ * inner()))
      longest = std::max(longest, text.size());
    const double worst = PerElement(static_cast<double>(longest), shape);
    internal::RequireWithinMemoryCap(static_cast<size_t>(std::min(worst, 1e19)));
  }
  return io.late->Resize(0, shape);
}

// What has been written doubles each time, so short rows take few copies.
void FeatureRows::Repeat(const void* from, int64_t row, void* to, int64_t target,
                         int64_t times) const {
  if (times == 0 || bytes_ == 0) return;
  Copy(from, row, to, target);
  for (int64_t done = 1; done < times; done *= 2)
    Copy(to, target, to, target + done, std::min(done, times - done));
}

}  // namespace doppio::ops
