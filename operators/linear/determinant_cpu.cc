#include <cmath>

#include "doppio/operators/linear/determinant.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

// Gaussian elimination with partial pivoting, in place. The product of the pivots is kept in a type
// with a wider range, since only its end result need fit.
double DeterminantByElimination(double* matrix, int64_t side) {
  long double product = 1;
  for (int64_t column = 0; column < side; ++column) {
    double* const top = matrix + column * side;
    double* const end = matrix + side * side;
    double* best = top;
    for (double* row = top + side; row < end; row += side) {
      if (std::abs(row[column]) > std::abs(best[column]) || std::isnan(row[column])) best = row;
    }
    if (best != top) {
      std::swap_ranges(top + column, top + side, best + column);
      product = -product;
    }
    product *= top[column];
    if (top[column] == 0) continue;
    for (double* row = top + side; row < end; row += side) {
      const double factor = row[column] / top[column];
#pragma omp simd
      for (int64_t i = column + 1; i < side; ++i) row[i] -= factor * top[i];
    }
  }
  return static_cast<double>(product);
}

}  // namespace

Kernel Det::Cpu(const Params& params, const CpuDevice& cpu) {
  const int64_t area = params.side * params.side;
  const size_t worker_bytes = internal::AlignUp(area * sizeof(double));
  return kFloats.Visit(params.dtype, [&]<class T>(T) {
    const auto run = [=](const Buffers& io) {
      ParallelForDynamic(params.count, area, [&](Share share) {
        auto* matrix = reinterpret_cast<double*>(io.scratch + share.worker * worker_bytes);
        for (int64_t i = share.begin; i < share.end; ++i) {
          std::copy_n(io.in<T>(0) + i * area, area, matrix);
          io.out<T>(0)[i] = static_cast<T>(DeterminantByElimination(matrix, params.side));
        }
      });
    };
    return Kernel{"elimination", run, worker_bytes * (params.count > 1 ? cpu.threads : 1)};
  });
}

}  // namespace doppio::ops
