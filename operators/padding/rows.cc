#include "doppio/operators/padding/rows.h"

#include <cstring>

namespace doppio::ops {

void RowMover::Copy(const void* source, int64_t from, void* target, int64_t to,
                    int64_t count) const {
  if (count == 0 || empty()) return;
  const auto* first = static_cast<const std::byte*>(source) + from * bytes_;
  auto* result = static_cast<std::byte*>(target) + to * bytes_;
  if (first == result) return;
  if (dtype_ == DType::kString)
    return internal::CopyElements(dtype_, first, count * elements_, result);
  std::memcpy(result, first, count * bytes_);
}

void RowMover::Fill(void* target, int64_t to, int64_t count, float value) const {
  if (count == 0 || empty()) return;
  const auto fill = [&]<class T>(const T& element) {
    std::fill_n(static_cast<T*>(target) + to * elements_, count * elements_, element);
  };
  if (dtype_ == DType::kString) return fill(std::string());
  if (value != 0) {
    if (dtype_ == DType::kFloat32) return fill(value);
    if (dtype_ == DType::kFloat64) return fill(static_cast<double>(value));
    if (dtype_ == DType::kFloat16) return fill(RoundTo<Float16>(value));
    if (dtype_ == DType::kBFloat16) return fill(RoundTo<BFloat16>(value));
  }
  std::memset(static_cast<std::byte*>(target) + to * bytes_, 0, count * bytes_);
}

LengthsInput::LengthsInput(const Specs& io, int index)
    : index(index),
      present(io.input(index).present),
      count(present ? io.input(index).shape.elements() : 1),
      type(IndexTypeOf(io.input(index))) {}

void LengthsInput::RequireAtMost(const Buffers& io, int64_t steps) const {
  for (int64_t i = 0; i < count; ++i) {
    Require(At(io, i) >= 0 && At(io, i) <= steps,
            "the length at {} is {}, but must be from 0 to {}", i, At(io, i), steps);
  }
}

const int64_t* LengthsInput::Offsets(const Buffers& io, int64_t rows, int64_t shortest,
                                     int64_t longest) const {
  auto* offsets = reinterpret_cast<int64_t*>(io.scratch);
  offsets[0] = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t length = std::min(present ? At(io, i) : rows, longest);
    Require(length >= shortest, "the length at {} is {}, but must be at least {}", i, length,
            shortest);
    Require(length <= rows - offsets[i], "the lengths add up to more than the {} rows", rows);
    offsets[i + 1] = offsets[i] + length;
  }
  Require(offsets[count] == rows, "the lengths add up to {}, but there are {} rows", offsets[count],
          rows);
  return offsets;
}

}  // namespace doppio::ops
