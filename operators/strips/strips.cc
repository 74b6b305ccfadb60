#include "doppio/operators/strips/strips.h"

namespace doppio::ops {
namespace {

using internal::CeilDiv;

// The threads form a grid over C. Each reads all of its rows of A and of its columns of B.
int64_t ColumnParts(const StripProduct& product, int threads) {
  // In multiply-adds. Rows cost more, as another core has written them, and will read those of C.
  constexpr int64_t kReadA = 48;
  constexpr int64_t kReadB = 16;
  const auto cost = [&](int64_t parts) {
    const int64_t rows = CeilDiv(product.rows, threads / parts);
    const int64_t columns = CeilDiv(StripsOf(product.columns), parts) * kStrip;
    return rows * columns + kReadA * rows + kReadB * columns;
  };
  int64_t best = 1;
  for (int64_t parts = 2; parts <= threads; ++parts) {
    if (threads % parts == 0 && cost(parts) < cost(best)) best = parts;
  }
  return best;
}

StripProduct PartOf(StripProduct product, int64_t row, int64_t rows, int64_t column,
                    int64_t columns) {
  product.rows = rows;
  product.columns = columns;
  product.a.first += row * product.a.row_stride;
  if (product.a.row_offsets != nullptr) product.a.row_offsets += row;
  product.b += column * product.a.depth();
  product.c += row * product.c_stride + column;
  product.epilogue = product.epilogue.From(column, row * product.c_stride + column);
  return product;
}

}  // namespace

void MultiplyInParallel(MultiplyFunction multiply, const StripProduct& product, int threads) {
  const int64_t across = ColumnParts(product, threads);
  const int64_t down = threads / across;
  const int64_t strips = StripsOf(product.columns);
  ParallelFor(threads, product.rows * strips * product.a.depth() / threads * 4, [&](Share share) {
    for (int64_t part = share.begin; part < share.end; ++part) {
      const auto row = [&](int64_t i) { return product.rows * (part / across + i) / down; };
      const auto column = [&](int64_t i) {
        return std::min(strips * (part % across + i) / across * kStrip, product.columns);
      };
      if (row(0) == row(1) || column(0) == column(1)) continue;
      multiply(PartOf(product, row(0), row(1) - row(0), column(0), column(1) - column(0)));
    }
  });
}

}  // namespace doppio::ops
