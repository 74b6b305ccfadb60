#include "doppio/operators/index/positions.h"

#include <cmath>
#include <cstring>

namespace doppio::ops {
namespace {

template <class T>
int64_t RangeLength(T start, T stop, T step) {
  constexpr int64_t kTooMany = int64_t{1} << 56;
  Require(step != 0, "the step is 0");
  if (step > 0 ? stop <= start : stop >= start) return 0;
  const auto length = [&] {
    if constexpr (std::is_integral_v<T>) {
      return (__int128_t{stop} - start + (step > 0 ? -1 : 1)) / step + 1;
    } else {
      return std::ceil((static_cast<double>(stop) - start) / step);
    }
  }();
  Require(length < kTooMany, "there are too many numbers from {} to {} in steps of {}", start, stop,
          step);
  return static_cast<int64_t>(length);
}

// `read(i)` returns the element of input i.
template <class T>
Range::Params RangeOf(int inputs, const auto& read) {
  const T start = inputs > 1 ? read(0) : 0;
  const T stop = read(inputs > 1 ? 1 : 0);
  const T step = inputs > 2 ? read(2) : 1;
  return {formula::RangeElement<T>{start, step}, RangeLength(start, stop, step)};
}

void RunFloat64Range(const Buffers& io) {
  const auto [body, count] =
      RangeOf<double>(static_cast<int>(io.inputs.size()), [&](int i) { return *io.in<double>(i); });
  const std::array outputs = {io.late->Resize(0, {count})};
  body->run_on_cpu(body->value.get(), {count}, {{}, outputs});
}

}  // namespace

Range::Params Range::Infer(Specs& io) {
  const DType dtype = io.input(0).dtype;
  const int inputs = io.input_count();
  for (int i = 0; i < inputs; ++i) {
    const InputSpec input = io.input(i);
    Require(input.dtype == dtype && input.shape.elements() == 1, "{} must be one element of {}",
            input, dtype);
  }
  if (dtype == DType::kFloat64) {
    io.SetLateOutput(0, dtype);
    return {};
  }
  Params params = dtype == DType::kFloat32
                      ? RangeOf<float>(inputs, [&](int i) { return io.ReadFloats(i)[0]; })
                      : kIndices.Visit(dtype, [&]<class T>(T) {
                          return RangeOf<T>(
                              inputs, [&](int i) { return static_cast<T>(io.ReadIntegers(i)[0]); });
                        });
  io.SetOutput(0, dtype, {params.count});
  return params;
}

Kernel Range::Cpu(const Params& params, const CpuDevice&) {
  return params.body ? PrepareLoop(*params.body, {params.count}) : Kernel{"loop", RunFloat64Range};
}

Kernel Trilu::Cpu(const Params& params, const CpuDevice&) {
  const formula::Triangle triangle = params.triangle;
  return {"rows", [triangle, rows = params.elements / triangle.columns](const Buffers& io) {
            const int64_t k = triangle.Diagonal(io.in<void>(1));
            const size_t bytes = triangle.bytes;
            ParallelForDynamic(rows, triangle.columns, [&](Share share) {
              for (int64_t row = share.begin; row < share.end; ++row) {
                const Interval kept = triangle.Columns(row % triangle.rows, k);
                const std::byte* x = io.in<std::byte>(0) + row * triangle.columns * bytes;
                std::byte* y = io.out<std::byte>(0) + row * triangle.columns * bytes;
                std::memset(y, 0, kept.begin * bytes);
                std::memcpy(y + kept.begin * bytes, x + kept.begin * bytes, kept.size() * bytes);
                std::memset(y + kept.end * bytes, 0, (triangle.columns - kept.end) * bytes);
              }
            });
          }};
}

}  // namespace doppio::ops
