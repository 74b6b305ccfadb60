#include "doppio/operators/signal/fft.h"

#include <algorithm>
#include <bit>
#include <numbers>

namespace doppio::ops {
namespace {

// The operator * is several times slower, because it takes care of infinities.
Fft::Complex ComplexProduct(Fft::Complex a, Fft::Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

// exp(-i pi numerator / denominator)
Fft::Complex UnitPhasor(int64_t numerator, int64_t denominator) {
  return std::polar(
      1.0, -std::numbers::pi * static_cast<double>(numerator) / static_cast<double>(denominator));
}

}  // namespace

int64_t Fft::BufferSize(int64_t length) {
  const auto n = static_cast<uint64_t>(length);
  return static_cast<int64_t>(std::has_single_bit(n) ? n : std::bit_ceil(2 * n - 1));
}

Fft::Fft(int64_t length) : length_(length), size_(BufferSize(length)) {
  for (int64_t half = 1; half < size_; half *= 2) {
    for (int64_t k = 0; k < half; ++k) twiddles_.push_back(UnitPhasor(k, half));
  }
  if (size_ == length) return;
  chirp_spectrum_.resize(size_);
  // k squared is kept modulo a whole turn, so that the angle stays exact.
  for (int64_t k = 0, square = 0; k < length; square = (square + 2 * k + 1) % (2 * length), ++k) {
    chirp_.push_back(UnitPhasor(square, length));
    chirp_spectrum_[k] = chirp_spectrum_[(size_ - k) % size_] =
        std::conj(chirp_[k]) / static_cast<double>(size_);
  }
  TransformPowerOfTwo(chirp_spectrum_.data());
}

void Fft::Transform(Complex* buffer) const {
  if (size_ == length_) return TransformPowerOfTwo(buffer);
  for (int64_t k = 0; k < length_; ++k) buffer[k] = ComplexProduct(buffer[k], chirp_[k]);
  std::fill(buffer + length_, buffer + size_, 0);
  TransformPowerOfTwo(buffer);
  // Between two conjugations, the transform is its own inverse.
  for (int64_t k = 0; k < size_; ++k)
    buffer[k] = std::conj(ComplexProduct(buffer[k], chirp_spectrum_[k]));
  TransformPowerOfTwo(buffer);
  for (int64_t k = 0; k < length_; ++k) buffer[k] = ComplexProduct(std::conj(buffer[k]), chirp_[k]);
}

void Fft::TransformPowerOfTwo(Complex* buffer) const {
  for (int64_t i = 1, reversed = 0; i < size_; ++i) {
    // Adding 1 flips the low bits up to the first 0.
    reversed ^= size_ - (size_ >> (std::countr_zero(static_cast<uint64_t>(i)) + 1));
    if (i < reversed) std::swap(buffer[i], buffer[reversed]);
  }
  for (int64_t half = 1; half < size_; half *= 2) {
    const Complex* twiddles = &twiddles_[half - 1];
    for (Complex* even = buffer; even != buffer + size_; even += 2 * half) {
      for (int64_t k = 0; k < half; ++k) {
        const Complex odd = ComplexProduct(even[half + k], twiddles[k]);
        even[half + k] = even[k] - odd;
        even[k] += odd;
      }
    }
  }
}

}  // namespace doppio::ops
