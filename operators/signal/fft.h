// The fast Fourier transform, in float64, of any length in O(n log n).
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace doppio::ops {

class Fft {
 public:
  using Complex = std::complex<double>;

  explicit Fft(int64_t length);

  // The elements of the buffer that Transform takes.
  static int64_t BufferSize(int64_t length);

  // Replaces the first `length` elements with their transform, and overwrites the others.
  void Transform(Complex* buffer) const;

 private:
  void TransformPowerOfTwo(Complex* buffer) const;

  int64_t length_;
  int64_t size_;
  // For each stage of n butterflies, from n - 1 on.
  std::vector<Complex> twiddles_;
  // Bluestein's algorithm turns other lengths into a convolution with a chirp.
  std::vector<Complex> chirp_;
  std::vector<Complex> chirp_spectrum_;
};

}  // namespace doppio::ops
