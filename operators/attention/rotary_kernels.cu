// A thread turns four pairs, which are two packs of a row.
#include "doppio/kernels/cuda/map.cuh"
#include "doppio/operators/attention/rotary_kernels.h"

namespace doppio::ops::cuda {
namespace {

using formula::RotateRow;
using Floats = Pack<float>;

constexpr int kPairs = kPackSize<float>;

// The first elements of the pairs, and their second ones.
struct Pairs {
  Floats a;
  Floats b;
};

// Where the pairs from `first` on lie in a row.
class PairRange {
 public:
  __device__ __forceinline__ PairRange(const RotateRow& body, int64_t first)
      : interleaved_(body.interleaved) {
    const int64_t left = body.pairs - first;
    low_ = PackRange<float>::From(interleaved_ ? 2 * first : first, interleaved_ ? 2 * left : left);
    high_ = interleaved_ ? PackRange<float>::From(2 * first + kPairs, 2 * left - kPairs)
                         : PackRange<float>::From(body.pairs + first, left);
  }

  __device__ __forceinline__ Pairs Load(const float* row) const {
    const Floats u = low_.Load(row);
    const Floats v = high_.Load(row);
    return interleaved_ ? Pairs{{u[0], u[2], v[0], v[2]}, {u[1], u[3], v[1], v[3]}} : Pairs{u, v};
  }

  __device__ __forceinline__ void Store(const Floats& a, const Floats& b, float* row) const {
    low_.Store(interleaved_ ? Floats{a[0], b[0], a[1], b[1]} : Floats(a), row);
    high_.Store(interleaved_ ? Floats{a[2], b[2], a[3], b[3]} : Floats(b), row);
  }

 private:
  bool interleaved_;
  PackRange<float> low_;
  PackRange<float> high_;
};

struct RotatePairs {
  __device__ __forceinline__ void operator()(int64_t i) const {
    const Divider::Result place = threads_per_row.Divide(i);
    RotateRow::Offsets at = body.first;
    int64_t outer = place.quotient;
    for (int axis = 0; axis < body.rank; ++axis) {
      const Divider::Result split = sizes[axis].Divide(outer);
#pragma unroll
      for (int k = 0; k < 3; ++k) at[k] += split.remainder * body.axes[axis].strides[k];
      outer = split.quotient;
    }
    const int64_t first = place.remainder * kPairs;
    const PairRange range(body, first);
    const auto angles = [&](const float* table) {
      if (body.angle_per_element) return range.Load(table);
      const Floats shared = PackRange<float>::From(first, body.pairs - first).Load(table);
      return Pairs{shared, shared};
    };
    const float* const from = io.in(0) + at[0];
    float* const to = io.out(0) + place.quotient * body.width;
    const Pairs x = range.Load(from);
    const Pairs cos = angles(io.in(1) + at[1]);
    const Pairs sin = angles(io.in(2) + at[2]);
    range.Store(Floats::Of([&](int e) { return x.a[e] * cos.a[e] - x.b[e] * sin.a[e]; }),
                Floats::Of([&](int e) { return x.b[e] * cos.b[e] + x.a[e] * sin.b[e]; }), to);
    for (int64_t k = 2 * body.pairs + place.remainder; k < body.width;
         k += threads_per_row.divisor())
      to[k] = from[k];
  }

  RotateRow body;
  Arrays io;
  Divider threads_per_row;
  Divider sizes[RotateRow::kMaxAxes];
};

}  // namespace

void RotateRows(const Queue& queue, const RotateRow& body, int64_t rows, const Arrays& io) {
  RotatePairs rotate = {body, io, Divider(CeilDiv(body.pairs, kPairs))};
  for (int axis = 0; axis < body.rank; ++axis) rotate.sizes[axis] = Divider(body.axes[axis].size);
  ForEach(queue, rows * rotate.threads_per_row.divisor(), rotate);
}

}  // namespace doppio::ops::cuda
