#include <cmath>

#include "doppio/kernels/sparse/product.h"
#include "doppio/operators/bitmask/parts.h"
#include "doppio/runtime/tensor/memory.h"
#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

// A matrix whose rows keep from none to `most_percent` of their weights, in turn.
Array UnevenlyPruned(Random& random, const Shape& shape, int64_t most_percent) {
  Array w = random.Values(shape);
  for (int64_t i = 0; i < shape.elements(); ++i) {
    if (random.Between(0, 99) >= i / shape[1] % 5 * most_percent / 4) w.values[i] = 0;
  }
  return w;
}

// X times the transpose of `stored`, or with `transpose` times `stored` itself, and an epilogue.
void CheckSparseProduct(const Array& x, const Array& stored, bool transpose) {
  SCOPED_TRACE(fmt::format("{} by {}, transpose {}", x.shape, stored.shape, transpose));
  const Tensor dense = stored.ToTensor();
  const auto parts = ops::BitmaskParts::Of(dense.values<float>().data(), stored.shape.AsMatrix(1));
  const ops::BitmaskMatrix matrix = parts.View().AsMatrix();
  const ops::SparseSize size = parts.layout.AsSparse(transpose);
  std::vector<std::byte> packed(SparseBytes(matrix, transpose), std::byte{0xff});
  EXPECT_LE(packed.size(), size.MostBytes());
  PackSparse(matrix, transpose, packed.data());
  Tensor unpacked = Zeros(stored.shape);
  ops::UnpackSparse({size, packed.data()}, transpose, unpacked.values<float>().data());
  EXPECT_TRUE(unpacked == dense);

  Random random;
  const auto [m, k, n] = std::tuple(x.shape[0], size.columns, size.rows);
  const Arrays terms = {random.Values({n}), random.Values({n}), random.Values({m, n})};
  const ops::Clamp clamp = {.low = -1};
  Array expected({m, n});
  for (int64_t i = 0; i < m * n; ++i) {
    const int64_t j = i % n;
    double sum = 0;
    for (int64_t p = 0; p < k; ++p)
      sum += x.values[i / n * k + p] * stored.values[transpose ? p * n + j : j * k + p];
    sum = sum * terms[0].values[j] + terms[1].values[j] + terms[2].values[i];
    expected.values[i] = std::max<double>(sum, clamp.low);
  }
  const std::array inputs = {x.ToTensor(), terms[0].ToTensor(), terms[1].ToTensor()};
  ForEachSimdTarget([&] {
    for (const int threads : {1, 3}) {
      const internal::ScopedThreads scope(threads);
      const Kernel kernel = ops::PrepareSparseProduct({x.shape[0], size, clamp}, {threads});
      internal::Memory scratch;
      scratch.Reserve(kernel.scratch_bytes);
      std::fill_n(scratch.data(), kernel.scratch_bytes, std::byte{0xff});
      Tensor y = terms[2].ToTensor();  // The residual, in place.
      kernel.run({std::array<const void*, 5>{inputs[0].data(), packed.data(), inputs[1].data(),
                                             inputs[2].data(), y.data()},
                  std::array{y.data()}, scratch.data()});
      ExpectNear(y, expected, 4e-6);
    }
  });
}

TEST(SparseProduct, TakesAnyNumberOfRows) {
  Random random;
  for (int64_t m = 1; m <= 35; ++m) {
    const Shape w = {random.Between(1, 70), random.Between(1, 70)};
    const bool transpose = m % 3 == 0;
    CheckSparseProduct(random.Values({m, w[transpose ? 0 : 1]}),
                       UnevenlyPruned(random, w, random.Between(0, 100)), transpose);
  }
}

TEST(SparseProduct, CrossesTilesBandsAndThreads) {
  Random random;
  for (const int64_t percent : {0, 1, 100}) {
    const Array w = UnevenlyPruned(random, {259, 515}, percent);
    CheckSparseProduct(random.Values({percent == 1 ? 67 : 1, 515}), w, false);
    CheckSparseProduct(random.Values({5, 259}), w, true);
  }
  CheckSparseProduct(random.Values({2, 66000}), UnevenlyPruned(random, {3, 66000}, 4), false);
}

TEST(SparseProduct, InfinitiesAndNansSpreadThroughPrunedWeights) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Random random;
  Array w = UnevenlyPruned(random, {70, 300}, 100);
  w[{9, 7}] = kInfinity;
  for (const int64_t m : {6, 35}) {
    Array x = random.Values({m, 300});
    x[{1, 0}] = kInfinity;
    x[{2, 299}] = std::numeric_limits<double>::quiet_NaN();
    x[{3, 5}] = x[{3, 280}] = -kInfinity;
    x[{m - 1, 256}] = kInfinity;
    CheckSparseProduct(x, w, false);
  }
}

}  // namespace
}  // namespace doppio::test
