#include "doppio/kernels/copy/bytes.h"
#include "doppio/kernels/cuda/indexer_of.h"
#include "doppio/kernels/layout/runs.h"
#include "doppio/operators/elementwise/comparisons.h"

namespace doppio::ops {
namespace {

// With masks instead of a branch, so that the compiler vectorises it.
template <int kStepA, int kStepB, class T>
void SelectRun(const uint8_t* flags, const T* a, const T* b, int64_t count, T* y) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i)
    y[i] = b[i * kStepB] ^ ((a[i * kStepA] ^ b[i * kStepB]) & (T{0} - flags[i]));
}

template <class T>
void CopyOrRepeat(const T* from, int64_t step, int64_t count, T* y) {
  if (step == 0) {
    std::fill_n(y, count, *from);
  } else {
    std::copy_n(from, count, y);
  }
}

// It walks along runs of A and B, and cuts each where a row of the condition ends.
template <class T>
Kernel SelectKernel(const Where::Params& params) {
  const Shape& y = params.values.c;
  const BroadcastWalk walk(y, params.values.a, params.values.b);
  const auto select = walk.row.stride_a == 0
                          ? (walk.row.stride_b == 0 ? SelectRun<0, 0, T> : SelectRun<0, 1, T>)
                          : (walk.row.stride_b == 0 ? SelectRun<1, 0, T> : SelectRun<1, 1, T>);
  const auto run = [walk, select, condition = IndexerOf(y, params.flags, y)](const Buffers& io) {
    const cuda::Indexer::Axis& row = condition.innermost();
    ForRuns(walk.outer, walk.row, [&](int64_t a, int64_t b, int64_t position, int64_t count) {
      for (int64_t done = 0; done < count;) {
        const cuda::Indexer::Offsets at = condition.At(position + done);
        const int64_t length = std::min(count - done, row.size.divisor() - at.column);
        const uint8_t* flags = io.in<uint8_t>(0) + at.a;
        const T* yes = io.in<T>(1) + a + done * walk.row.stride_a;
        const T* no = io.in<T>(2) + b + done * walk.row.stride_b;
        T* result = io.out<T>(0) + position + done;
        if (row.stride_a != 0) {
          select(flags, yes, no, length, result);
        } else if (*flags != 0) {
          CopyOrRepeat(yes, walk.row.stride_a, length, result);
        } else {
          CopyOrRepeat(no, walk.row.stride_b, length, result);
        }
        done += length;
      }
    });
  };
  return {"select", run};
}

}  // namespace

void Where::Describe(Schema& op) {
  op.Input("condition", kBool, "Shaped like A.");
  op.Input("A", kFixedSize, "Any shape.");
  op.Input("B", kFixedSize, "Like A.");
  op.Output("Y", "Like A.");
  op.Arg("broadcast", broadcast, "The three inputs broadcast to one shape by NumPy's rule.");
  op.Arg("broadcast_on_rows", broadcast_on_rows,
         "The condition has one element for each along A's first axis.");
}

Where::Params Where::Infer(Specs& io) const {
  const auto [flags, a, b] = io.inputs<3>();
  if (broadcast) {
    Require(!broadcast_on_rows, "broadcast and broadcast_on_rows cannot both be set");
    const Broadcast values = BroadcastArgs().Resolve(a, b);
    const std::optional<Shape> y = BroadcastShape(flags.shape, values.c);
    Require(y.has_value(), "{}, {} and {} do not broadcast", flags, a, b);
    io.SetOutput(0, a.dtype, *y);
    return {{a.dtype, a.shape, b.shape, *y}, flags.shape};
  }
  RequireSpec(b, a);
  RequireSpec(flags, {DType::kBool, broadcast_on_rows ? Shape{a.shape[a.Axis(0)]} : a.shape});
  io.SetOutput(0, a.dtype, a.shape);
  const Shape rows = {flags.shape.elements(), a.shape.From(flags.shape.rank()).elements()};
  return {{a.dtype, rows, rows, rows}, rows.With(1, 1)};
}

Kernel Where::Cpu(const Params& params, const CpuDevice&) {
  return ForElementSize(params.values.dtype, [&]<class T>(T) { return SelectKernel<T>(params); });
}

}  // namespace doppio::ops
