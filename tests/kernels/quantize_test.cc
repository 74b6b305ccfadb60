#include "doppio/kernels/quantize/quantize.h"

#include "doppio/runtime/tensor/memory.h"
#include "doppio/tests/support/windows.h"

namespace doppio::test {
namespace {

using PrepareOnCpu = std::function<Kernel(const CpuDevice&)>;

// Expects exactly `expected` on every target. With `in_place` it writes over its first input.
void CheckByteKernel(const PrepareOnCpu& prepare, const Arrays& inputs, const Arrays& expected,
                     bool in_place = false) {
  ForEachSimdTarget([&] {
    for (const int threads : {1, 3}) {
      const internal::ScopedThreads scope(threads);
      const Kernel kernel = prepare({threads});
      internal::Memory scratch;
      scratch.Reserve(kernel.scratch_bytes);
      std::fill_n(scratch.data(), kernel.scratch_bytes, std::byte{0x7e});
      std::vector<Tensor> tensors;
      for (const Array& y : expected) tensors.push_back(Array(y.shape, y.dtype).ToTensor());
      for (const Array& x : inputs) tensors.push_back(x.ToTensor());
      if (in_place) tensors[0] = inputs[0].ToTensor();
      std::vector<void*> buffers;
      buffers.reserve(tensors.size());
      for (Tensor& tensor : tensors) buffers.push_back(tensor.data());
      if (in_place) buffers[expected.size()] = buffers[0];
      kernel.run({std::span(buffers).subspan(expected.size()),
                  std::span(buffers).first(expected.size()), scratch.data()});
      for (size_t i = 0; i < expected.size(); ++i) ExpectNear(tensors[i], expected[i], 0);
    }
  });
}

Array EachValue(const Array& x, DType dtype, const std::function<double(double)>& function) {
  Array y(x.shape, dtype);
  std::ranges::transform(x.values, y.values.begin(), function);
  return y;
}

Array PlainBytes(const Array& x, Quantization y, ops::Clamp clamp = {}) {
  return EachValue(x, DType::kUInt8, [&](double value) -> double {
    if (std::isnan(value)) return y.zero_point;
    const float steps = std::clamp(static_cast<float>(value), clamp.low, clamp.high) / y.scale;
    return std::clamp<double>(std::rint(steps) + static_cast<float>(y.zero_point), 0, 255);
  });
}

Array PlainReals(const Array& q, Quantization x) {
  return EachValue(q, DType::kFloat32, [&](double level) {
    return static_cast<float>(level - x.zero_point) * x.scale;
  });
}

constexpr std::array<int64_t, 5> kByteCounts = {0, 1, 15, 333, 40001};

TEST(QuantizeKernels, RoundTiesToEvenAndSaturate) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Random random;
  for (const int64_t count : kByteCounts) {
    const Quantization q = {count % 3 == 0 ? 0.5F : 0.3F, 101};
    Array x = EachValue(random.Below(800, {count}), DType::kFloat32,
                        [](double value) { return value / 4 - 100; });
    if (count > 5)
      std::ranges::copy(std::array{kInfinity, -kInfinity, 1e30, 0.0 * kInfinity}, x.values.begin());
    const Array y = PlainBytes(x, q);
    CheckByteKernel([&](CpuDevice cpu) { return ops::PrepareQuantize(count, q, cpu); }, {x}, {y});
    CheckByteKernel([&](CpuDevice cpu) { return ops::PrepareDequantize(count, q, cpu); }, {y},
                    {PlainReals(y, q)});
  }
}

TEST(QuantizeKernels, FindTheRangeWhereverItsEndsAre) {
  Random random;
  const auto check = [](const Array& x, Quantization y) {
    CheckByteKernel(
        [&](CpuDevice cpu) { return ops::PrepareDynamicQuantize(x.shape.elements(), cpu); }, {x},
        {PlainBytes(x, y), Array({}, std::vector<double>{y.scale}),
         Array({}, {1.0 * y.zero_point}, DType::kUInt8)});
  };
  for (const int64_t count : {3, 77, 40001}) {
    Array x = random.Values({count});
    x.values.front() = 7;
    x.values[count / 2] = std::numeric_limits<double>::quiet_NaN();
    x.values.back() = -3;
    check(x, {10.0F / 255, static_cast<int32_t>(std::rint(3 / (10.0F / 255)))});
  }
  check(Array({2}, {1, 51}), {0.2F, 0});
  check(Array({2}, {-1, -51}), {0.2F, 255});
  check(Array({9}), {1, 0});
  check(Array({0}), {1, 0});
}

TEST(QuantizeKernels, SumAsFloat32Would) {
  Random random;
  const std::array<Quantization, 3> all = {{{0.11F, 3}, {0.07F, 255}, {0.25F, 128}}};
  const Quantization y = {0.14F, 77};
  for (const int64_t count : kByteCounts) {
    Arrays inputs;
    Array sum({count});
    for (const Quantization& term : all) {
      inputs.push_back(random.Below(256, {count}, DType::kUInt8));
      const Array reals = PlainReals(inputs.back(), term);
      for (int64_t i = 0; i < count; ++i)
        sum.values[i] = static_cast<float>(sum.values[i] + reals.values[i]);
      const auto terms = std::span(all).first(inputs.size());
      const ops::Clamp clamp = random.Coin() ? ops::Clamp{0, 6} : ops::Clamp{};
      CheckByteKernel(
          [&](CpuDevice cpu) { return ops::PrepareQuantizedSum(count, terms, y, clamp, cpu); },
          inputs, {PlainBytes(sum, y, clamp)}, /*in_place=*/true);
    }
  }
}

TEST(QuantizeKernels, LookUpEveryByte) {
  Random random;
  ops::ByteTable table;
  for (uint8_t& entry : table) entry = static_cast<uint8_t>(random.Between(0, 255));
  for (const int64_t count : kByteCounts) {
    const Array x = random.Below(256, {count}, DType::kUInt8);
    CheckByteKernel([&](CpuDevice cpu) { return ops::PrepareByteLookup(count, table, cpu); }, {x},
                    {EachValue(x, x.dtype, [&](double q) { return table[static_cast<int>(q)]; })},
                    /*in_place=*/true);
  }
}

// The scales are powers of two, so that ties are ties in the reference too.
void CheckBytePool(Random& random, const Windows& w, int64_t batch, int64_t channels, bool max) {
  SCOPED_TRACE(fmt::format("{} channels{}", channels, w.Args()));
  ops::Pooling pooling = {{true, batch, channels, {}}, max, random.Coin()};
  for (size_t i = 0; i < w.in.size(); ++i) {
    pooling.window.extents.push_back(
        {w.in[i], w.Out()[i], w.kernel[i], w.stride[i], 1, w.pad_begin[i], w.pad_end[i]});
  }
  const Quantization from = {0.125F, 99};
  const Quantization to = random.Coin() ? from : Quantization{0.0625F, 30};
  const ops::Clamp clamp = random.Coin() ? ops::Clamp{0, 6} : ops::Clamp{};
  const Array x = random.Below(256, w.ImageShape(batch, channels, w.in), DType::kUInt8);
  const Array reals = PlainReals(x, from);
  const int64_t in = Shape(w.in).elements();
  const int64_t out = Shape(w.Out()).elements();
  Array y(w.ImageShape(batch, channels, w.Out()));
  std::vector<int64_t> counts(y.values.size());
  for (const Windows::Tap& tap : w.Taps()) {
    for (int64_t i = 0; i < batch * channels; ++i) {
      const double value = reals.values[w.At(channels, in, i / channels, i % channels, tap.in)];
      const int64_t at = w.At(channels, out, i / channels, i % channels, tap.out);
      double& folded = y.values[at];
      folded = counts[at]++ == 0 ? value : max ? std::max(folded, value) : folded + value;
    }
  }
  if (pooling.count_include_pad) std::ranges::fill(counts, Shape(w.kernel).elements());
  for (size_t i = 0; i < counts.size() && !max; ++i) y.values[i] /= static_cast<double>(counts[i]);
  CheckByteKernel(
      [&](CpuDevice cpu) { return ops::PrepareQuantizedPool(pooling, from, to, clamp, cpu); }, {x},
      {PlainBytes(y, to, clamp)});
}

TEST(QuantizeKernels, PoolWithChannelsLast) {
  Random random;
  for (const bool max : {false, true}) {
    for (int i = 0; i < 20; ++i) {
      Windows w = Windows::Draw(random, 4, 1);
      w.channels_last = true;
      CheckBytePool(random, w, random.Between(1, 2), random.Between(1, 80), max);
    }
    CheckBytePool(random, {true, {30, 30}, {3, 3}, {2, 2}}, 1, 64, max);
    CheckBytePool(random, {true, {14, 14}, {14, 14}}, 1, 203, max);
    CheckBytePool(random, {true, {70000}, {70000}}, 1, 1, max);
  }
}

}  // namespace
}  // namespace doppio::test
