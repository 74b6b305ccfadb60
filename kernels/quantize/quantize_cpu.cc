#include "doppio/kernels/quantize/quantize.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/quantize/quantize_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/quantize/lookup-inl.h"
#include "doppio/kernels/quantize/rounding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

HWY_INLINE Quantizer ByteQuantizer(Quantization q) { return {Splat(q.scale), Splat(q.zero_point)}; }

void QuantizeToBytes(const float* x, int64_t count, Quantization quantization, uint8_t* y) {
  Map<float>(count, [=](auto lanes) HWY_ATTR {
    StoreNarrowed(lanes, ByteQuantizer(quantization).Quantize(lanes.Load(x)), y);
  });
}

Kernel QuantizeKernel(int64_t count, Quantization y) {
  return {"quantize", [=](const Buffers& io) HWY_ATTR {
            QuantizeToBytes(io.in<float>(0), count, y, io.out<uint8_t>(0));
          }};
}

Kernel DequantizeKernel(int64_t count, Quantization quantization) {
  return {"dequantize", [=](const Buffers& io) HWY_ATTR {
            Map<float>(
                count, [=, x = io.in<uint8_t>(0), y = io.out<float>(0)](auto lanes) HWY_ATTR {
                  lanes.Store(ByteQuantizer(quantization).Dequantize(LoadWidened(lanes, x)), y);
                });
          }};
}

// It always holds 0. Each thread has one, in a cache line of its own.
struct alignas(64) ValueRange {
  float low = 0;
  float high = 0;

  void Include(const ValueRange& other) {
    low = std::min(low, other.low);
    high = std::max(high, other.high);
  }

  Quantization InBytes() const {
    const float scale = (high - low) / 255;
    if (scale == 0) return {};
    return {scale, QuantizeValue(-low, {scale, 0})};
  }
};

HWY_FLATTEN ValueRange RangeOfValues(const float* x, int64_t begin, int64_t end) {
  const auto load = [x](auto lanes) HWY_ATTR {
    const Vec<float> values = lanes.Load(x);
    return IfThenZeroElse(IsNaN(values), values);
  };
  Vec<float> low = Splat(0.0F);
  Vec<float> high = low;
  // Several vectors at a time, so that the next comparison need not wait for the last.
  for (; begin + 4 * kLanes<float> <= end; begin += 4 * kLanes<float>) {
    const Vec<float> a = load(FullLanes<float>{begin});
    const Vec<float> b = load(FullLanes<float>{begin + kLanes<float>});
    const Vec<float> c = load(FullLanes<float>{begin + 2 * kLanes<float>});
    const Vec<float> d = load(FullLanes<float>{begin + 3 * kLanes<float>});
    low = Min(low, Min(Min(a, b), Min(c, d)));
    high = Max(high, Max(Max(a, b), Max(c, d)));
  }
  ForEachVector<float>(begin, end, [&](auto lanes) HWY_ATTR {
    low = Min(low, load(lanes));
    high = Max(high, load(lanes));
  });
  return {GetLane(MinOfLanes(Tag<float>(), low)), GetLane(MaxOfLanes(Tag<float>(), high))};
}

Kernel DynamicQuantizeKernel(int64_t count, int threads) {
  const auto run = [=](const Buffers& io) HWY_ATTR {
    const auto* x = io.in<float>(0);
    const std::span ranges(reinterpret_cast<ValueRange*>(io.scratch), threads);
    std::ranges::fill(ranges, ValueRange());
    ParallelForDynamic(count, 1, [&](Share share) HWY_ATTR {
      ranges[share.worker].Include(RangeOfValues(x, share.begin, share.end));
    });
    ValueRange all;
    for (const ValueRange& range : ranges) all.Include(range);
    const Quantization y = all.InBytes();
    QuantizeToBytes(x, count, y, io.out<uint8_t>(0));
    *io.out<float>(1) = y.scale;
    *io.out<uint8_t>(2) = static_cast<uint8_t>(y.zero_point);
  };
  return {"dynamic quantize", run, threads * sizeof(ValueRange)};
}

Kernel QuantizedSumKernel(int64_t count, std::span<const Quantization> given, Quantization result,
                          Clamp clamp) {
  const int32_t lowest = QuantizeValue(clamp.low, result);
  const int32_t highest = QuantizeValue(clamp.high, result);
  const auto store = [=](auto lanes, Vec<float> sum, uint8_t* y) HWY_ATTR {
    const Quantizer quantizer(Splat(result.scale), Splat(result.zero_point), lowest, highest);
    StoreNarrowed(lanes, quantizer.Quantize(sum), y);
  };
  const auto run = [=,
                    terms = std::vector(given.begin(), given.end())](const Buffers& io) HWY_ATTR {
    auto* y = io.out<uint8_t>(0);
    if (terms.size() == 2) {
      // The usual case keeps all its constants in registers.
      return Map<float>(count, [=, a = io.in<uint8_t>(0), b = io.in<uint8_t>(1), of_a = terms[0],
                                of_b = terms[1]](auto lanes) HWY_ATTR {
        const Vec<float> sum = Add(ByteQuantizer(of_a).Dequantize(LoadWidened(lanes, a)),
                                   ByteQuantizer(of_b).Dequantize(LoadWidened(lanes, b)));
        store(lanes, sum, y);
      });
    }
    Map<float>(count, [=, &io, &terms](auto lanes) HWY_ATTR {
      Vec<float> sum = Splat(0.0F);
      for (size_t i = 0; i < terms.size(); ++i)
        sum = Add(sum, ByteQuantizer(terms[i]).Dequantize(LoadWidened(lanes, io.in<uint8_t>(i))));
      store(lanes, sum, y);
    });
  };
  return {"quantized sum", run};
}

Kernel ByteLookupKernel(int64_t count, const ByteTable& table) {
  return {"byte lookup", [=](const Buffers& io) HWY_ATTR {
            ForAlignedRanges(count, [&](int64_t begin, int64_t end) HWY_ATTR {
              LookUpBytes(table, io.in<uint8_t>(0) + begin, end - begin,
                          io.out<uint8_t>(0) + begin);
            });
          }};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(QuantizeKernel);
HWY_EXPORT(DequantizeKernel);
HWY_EXPORT(DynamicQuantizeKernel);
HWY_EXPORT(QuantizedSumKernel);
HWY_EXPORT(ByteLookupKernel);

Kernel PrepareQuantize(int64_t elements, Quantization y, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(QuantizeKernel)(elements, y);
}

Kernel PrepareDequantize(int64_t elements, Quantization x, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(DequantizeKernel)(elements, x);
}

Kernel PrepareDynamicQuantize(int64_t elements, const CpuDevice& cpu) {
  return HWY_DYNAMIC_DISPATCH(DynamicQuantizeKernel)(elements, cpu.threads);
}

Kernel PrepareQuantizedSum(int64_t elements, std::span<const Quantization> terms, Quantization y,
                           Clamp clamp, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(QuantizedSumKernel)(elements, terms, y, clamp);
}

Kernel PrepareByteLookup(int64_t elements, const ByteTable& table, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(ByteLookupKernel)(elements, table);
}

}  // namespace doppio::ops
#endif
