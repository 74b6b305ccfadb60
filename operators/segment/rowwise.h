// Embedding tables in 8 bits. Each row has a scale and a bias, and its byte q means scale * q +
// bias.
//
// A *fused* table is one tensor of uint8, whose rows end with the bytes of those two numbers. An
// unfused one has them in a second tensor.
#pragma once

#include "doppio/operators/checks.h"
#include "doppio/operators/segment/rowwise_table.h"
#include "doppio/operators/segment/segments.h"

namespace doppio::ops {

struct RowwiseConversion {
  RowwiseTable table;
  DType reals;  // float32 or float16.
};

struct QuantizeRowwise {
  DType reals;
  RowwiseFormat format;

  void Describe(Schema& op) const;
  RowwiseConversion Infer(Specs& io) const;
  static double Flops(const RowwiseConversion& params) {
    return PerElement(4, {params.table.rows, params.table.columns});
  }
  static Kernel Cpu(const RowwiseConversion& params, const CpuDevice&) {
    return PrepareRowwiseQuantize(params.table, params.reals);
  }
};

struct DequantizeRowwise {
  DType reals;
  RowwiseFormat format;

  void Describe(Schema& op) const;
  RowwiseConversion Infer(Specs& io) const;
  static double Flops(const RowwiseConversion& params) {
    return PerElement(2, {params.table.rows, params.table.columns});
  }
  static Kernel Cpu(const RowwiseConversion& params, const CpuDevice&) {
    return PrepareRowwiseDequantize(params.table, params.reals);
  }
};

template <class Conversion, DType kReals, RowwiseFormat kFormat>
struct Converting : Conversion {
  Converting() : Conversion{kReals, kFormat} {}
};

using FloatToFused8Bit =
    Named<"FloatToFused8BitRowwiseQuantized",
          Converting<QuantizeRowwise, DType::kFloat32, RowwiseFormat::kFused>,
          "Stores each row as 256 steps from its minimum to its maximum, and then its scale and "
          "its bias as float32.">;
using HalfToFused8Bit = Named<"HalfFloatToFused8BitRowwiseQuantized",
                              Converting<QuantizeRowwise, DType::kFloat16, RowwiseFormat::kFused>,
                              "FloatToFused8BitRowwiseQuantized of float16.">;
using FloatToFusedHalf8Bit =
    Named<"FloatToFused8BitRowwiseQuantizedHalfScaleBias",
          Converting<QuantizeRowwise, DType::kFloat32, RowwiseFormat::kFusedHalf>,
          "FloatToFused8BitRowwiseQuantized, with the scale and the bias as float16.">;
using HalfToFusedHalf8Bit =
    Named<"HalfFloatToFused8BitRowwiseQuantizedHalfScaleBias",
          Converting<QuantizeRowwise, DType::kFloat16, RowwiseFormat::kFusedHalf>,
          "FloatToFused8BitRowwiseQuantizedHalfScaleBias of float16.">;
using FloatToUnfused8Bit =
    Named<"FloatToRowwiseQuantized8Bits",
          Converting<QuantizeRowwise, DType::kFloat32, RowwiseFormat::kUnfused>,
          "FloatToFused8BitRowwiseQuantized, with the scales and biases in a tensor of their own.">;

using Fused8BitToFloat =
    Named<"Fused8BitRowwiseQuantizedToFloat",
          Converting<DequantizeRowwise, DType::kFloat32, RowwiseFormat::kFused>,
          "The values of a table from FloatToFused8BitRowwiseQuantized.">;
using Fused8BitToHalf = Named<"Fused8BitRowwiseQuantizedToHalfFloat",
                              Converting<DequantizeRowwise, DType::kFloat16, RowwiseFormat::kFused>,
                              "Fused8BitRowwiseQuantizedToFloat, rounded to float16.">;
using FusedHalf8BitToFloat =
    Named<"Fused8BitRowwiseQuantizedHalfScaleBiasToFloat",
          Converting<DequantizeRowwise, DType::kFloat32, RowwiseFormat::kFusedHalf>,
          "The values of a table from FloatToFused8BitRowwiseQuantizedHalfScaleBias.">;
using FusedHalf8BitToHalf =
    Named<"Fused8BitRowwiseQuantizedHalfScaleBiasToHalfFloat",
          Converting<DequantizeRowwise, DType::kFloat32, RowwiseFormat::kFusedHalf>,
          "Fused8BitRowwiseQuantizedHalfScaleBiasToFloat. It gives float32 too, as in Caffe2.">;
using Unfused8BitToFloat =
    Named<"Rowwise8BitQuantizedToFloat",
          Converting<DequantizeRowwise, DType::kFloat32, RowwiseFormat::kUnfused>,
          "The values of a table from FloatToRowwiseQuantized8Bits.">;

struct GatherFused8Bit {
  static constexpr std::string_view kName = "GatherFused8BitRowwise";
  static constexpr std::string_view kDoc = "Gather from a fused 8-bit table.";

  struct Params {
    RowwiseTable table;
    Lookup lookup;
    double bytes;
  };

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
  static double Flops(const Params& params) {
    return PerElement(2, {params.lookup.count, params.lookup.inner});
  }
  static double Bytes(const Params& params) { return params.bytes; }
  static Kernel Cpu(const Params& params, const CpuDevice&) {
    return PrepareRowwiseGather(params.table, params.lookup);
  }
};

struct RowwiseLengths {
  enum Flags : uint8_t { kSum = 0, kMean = 1, kWeighted = 2, kUnfused = 4 };

  explicit RowwiseLengths(int flags)
      : mean((flags & kMean) != 0),
        weighted((flags & kWeighted) != 0),
        format((flags & kUnfused) != 0 ? RowwiseFormat::kUnfused : RowwiseFormat::kFused) {}

  bool mean;
  bool weighted;
  RowwiseFormat format;

  struct Params {
    RowwiseTable table;
    Segments segments;
    bool weighted;
    double bytes;
  };

  void Describe(Schema& op) const;
  Params Infer(Specs& io) const;
  static double Flops(const Params& params) {
    return PerElement(2, {params.segments.rows.count, params.table.columns});
  }
  static double Bytes(const Params& params) { return params.bytes; }
  static Kernel Cpu(const Params& params, const CpuDevice&);
};

using Fused8BitSum =
    Named<"SparseLengthsSumFused8BitRowwise", With<RowwiseLengths, RowwiseLengths::kSum>,
          "SparseLengthsSum on a fused 8-bit table.">;
using Fused8BitMean =
    Named<"SparseLengthsMeanFused8BitRowwise", With<RowwiseLengths, RowwiseLengths::kMean>,
          "SparseLengthsMean on a fused 8-bit table.">;
using Fused8BitWeightedSum = Named<"SparseLengthsWeightedSumFused8BitRowwise",
                                   With<RowwiseLengths, RowwiseLengths::kWeighted>,
                                   "SparseLengthsWeightedSum on a fused 8-bit table.">;
using Unfused8BitSum =
    Named<"SparseLengthsSum8BitsRowwise", With<RowwiseLengths, RowwiseLengths::kUnfused>,
          "SparseLengthsSum on a table from FloatToRowwiseQuantized8Bits.">;
using Unfused8BitMean =
    Named<"SparseLengthsMean8BitsRowwise",
          With<RowwiseLengths, RowwiseLengths::kUnfused | RowwiseLengths::kMean>,
          "SparseLengthsSum8BitsRowwise over each length.">;
using Unfused8BitWeightedSum =
    Named<"SparseLengthsWeightedSum8BitsRowwise",
          With<RowwiseLengths, RowwiseLengths::kUnfused | RowwiseLengths::kWeighted>,
          "SparseLengthsSum8BitsRowwise with a weight for each index.">;
using Unfused8BitWeightedMean =
    Named<"SparseLengthsWeightedMean8BitsRowwise",
          With<RowwiseLengths,
               RowwiseLengths::kUnfused | RowwiseLengths::kWeighted | RowwiseLengths::kMean>,
          "SparseLengthsWeightedSum8BitsRowwise over each length.">;

}  // namespace doppio::ops
