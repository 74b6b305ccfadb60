#include "doppio/operators/segment/rowwise_table.h"

#include <cmath>
#include <cstring>

#include "doppio/kernels/lookup/rows.h"

namespace doppio::ops {
namespace {

constexpr TypeList<float, Float16> kRowwiseReals;

float RealOf(float value) { return value; }
float RealOf(Float16 value) { return ToFloat(value); }

// How a row is quantised: q = round((x - bias) * inverse).
struct RowRounding : ScaleBias {
  float inverse;
};

// Each format has its own way with a row of equal values. These give Caffe2's bytes.
RowRounding RoundingFor(RowwiseFormat format, float low, float high) {
  const float range = high - low;
  if (format == RowwiseFormat::kFused) return {{range / 255, low}, 255 / (range + 1e-8F)};
  if (format == RowwiseFormat::kUnfused) {
    if (range < 1e-10F) return {{1, low}, 0};
    return {{range / 255, low}, 1 / (range / 255)};
  }
  const float bias = ToFloat(RoundTo<Float16>(low));
  const float scale = ToFloat(RoundTo<Float16>((high - bias) / 255));
  return scale == 0 ? RowRounding{{1, bias}, 1} : RowRounding{{scale, bias}, 1 / scale};
}

template <class T>
ScaleBias QuantizeRow(const RowwiseTable& table, const T* x, uint8_t* row) {
  const int64_t columns = table.columns;
  float low = columns > 0 ? RealOf(x[0]) : 0;
  float high = low;
  float nan_or_zero = 0;  // A minimum passes over a NaN, but this does not.
#pragma omp simd reduction(min : low) reduction(max : high) reduction(+ : nan_or_zero)
  for (int64_t i = 0; i < columns; ++i) {
    const float value = RealOf(x[i]);
    low = value < low ? value : low;
    high = value > high ? value : high;
    nan_or_zero += value - value;  // NOLINT(misc-redundant-expression)
  }
  if (columns == 0) low = high = 0;
  const RowRounding rounding = RoundingFor(table.format, low, high + nan_or_zero);
#pragma omp simd
  for (int64_t i = 0; i < columns; ++i) {
    // Adding 2^23 rounds to a whole number, which the low bits then hold.
    constexpr float kShift = 0x1p23F;
    const float steps = (RealOf(x[i]) - rounding.bias) * rounding.inverse;
    const float above = steps > 0 ? steps : 0;
    const int32_t q = std::bit_cast<int32_t>(above + kShift) - std::bit_cast<int32_t>(kShift);
    row[i] = static_cast<uint8_t>(q < 255 ? q : 255);
  }
  return {rounding.scale, rounding.bias};
}

// The end of a row has no alignment.
ScaleBias ReadRowEnd(RowwiseFormat format, const uint8_t* end) {
  if (format == RowwiseFormat::kFusedHalf) {
    std::array<Float16, 2> halves;
    std::memcpy(halves.data(), end, sizeof(halves));
    return {ToFloat(halves[0]), ToFloat(halves[1])};
  }
  ScaleBias pair;
  std::memcpy(&pair, end, sizeof(pair));
  return pair;
}

void WriteRowEnd(RowwiseFormat format, ScaleBias pair, uint8_t* end) {
  if (format == RowwiseFormat::kFusedHalf) {
    const std::array halves = {RoundTo<Float16>(pair.scale), RoundTo<Float16>(pair.bias)};
    std::memcpy(end, halves.data(), sizeof(halves));
  } else {
    std::memcpy(end, &pair, sizeof(pair));
  }
}

template <class T>
void DequantizeRow(const uint8_t* row, int64_t columns, ScaleBias pair, T* y) {
#pragma omp simd
  for (int64_t i = 0; i < columns; ++i) {
    const float value = static_cast<float>(row[i]) * pair.scale + pair.bias;
    if constexpr (std::is_same_v<T, float>) {
      y[i] = value;
    } else {
      y[i] = RoundTo<T>(value);
    }
  }
}

// Calls `body(io, i)` for each of `count` rows.
Kernel ForTableRows(int64_t count, const RowwiseTable& table, const auto& body) {
  return {"rows", [=](const Buffers& io) {
            ParallelForDynamic(count, table.stride(), [&](Share share) {
              for (int64_t i = share.begin; i < share.end; ++i) body(io, i);
            });
          }};
}

}  // namespace

Kernel PrepareRowwiseQuantize(const RowwiseTable& table, DType reals) {
  return kRowwiseReals.Visit(reals, [&]<class T>(T) {
    return ForTableRows(table.rows, table, [table](const Buffers& io, int64_t i) {
      uint8_t* row = io.out<uint8_t>(0) + i * table.stride();
      const ScaleBias pair = QuantizeRow(table, io.in<T>(0) + i * table.columns, row);
      if (table.format == RowwiseFormat::kUnfused) {
        io.out<ScaleBias>(1)[i] = pair;
      } else {
        WriteRowEnd(table.format, pair, row + table.columns);
      }
    });
  });
}

Kernel PrepareRowwiseDequantize(const RowwiseTable& table, DType reals) {
  return kRowwiseReals.Visit(reals, [&]<class T>(T) {
    return ForTableRows(table.rows, table, [table](const Buffers& io, int64_t i) {
      const uint8_t* row = io.in<uint8_t>(0) + i * table.stride();
      const ScaleBias pair = table.format == RowwiseFormat::kUnfused
                                 ? io.in<ScaleBias>(1)[i]
                                 : ReadRowEnd(table.format, row + table.columns);
      DequantizeRow(row, table.columns, pair, io.out<T>(0) + i * table.columns);
    });
  });
}

Kernel PrepareRowwiseGather(const RowwiseTable& table, const Lookup& lookup) {
  Kernel kernel = ForTableRows(lookup.count, table, [=](const Buffers& io, int64_t i) {
    const auto row_at = [&](int64_t position) {
      return io.in<uint8_t>(0) + lookup.Row(io.inputs[1], position) * table.stride();
    };
    const uint8_t* ahead = row_at(std::min(i + kRowsAhead, lookup.count - 1));
    Prefetch(ahead, table.columns);
    __builtin_prefetch(ahead + table.stride() - 1);
    const uint8_t* row = row_at(i);
    DequantizeRow(row, table.columns, ReadRowEnd(table.format, row + table.columns),
                  io.out<float>(0) + i * table.columns);
  });
  kernel.run = [lookup, run = std::move(kernel.run)](const Buffers& io) {
    RequireInRange(lookup, io.inputs[1]);
    run(io);
  };
  return kernel;
}

}  // namespace doppio::ops
