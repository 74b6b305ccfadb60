// Operators that move the elements of quantised tensors. Each holds its twin for plain tensors.
#pragma once

#include "doppio/operators/movement/concat.h"
#include "doppio/operators/movement/layouts.h"
#include "doppio/operators/movement/rearrangements.h"
#include "doppio/operators/movement/resamplings.h"
#include "doppio/operators/movement/shapes.h"
#include "doppio/operators/quantized.h"

namespace doppio::ops {

template <class Plain>
struct Int8Twin : Composed {
  Plain plain;
  ResultQuantization result;

  Recipe Infer(Specs& io) const {
    result.Kept(io.input(0));
    return plain.Infer(io);
  }
};

struct Int8Reshape : Named<"Int8Reshape", Int8Twin<Reshape>, "Reshape on a quantised tensor."> {
  void Describe(Schema& op);
};

struct Int8Flatten : Named<"Int8Flatten", Int8Twin<Flatten>, "Flatten on a quantised tensor."> {
  void Describe(Schema& op);
};

struct Int8Transpose
    : Named<"Int8Transpose", Int8Twin<Transpose>, "Transpose on a quantised tensor."> {
  void Describe(Schema& op);
};

struct Int8ChannelShuffle : Named<"Int8ChannelShuffle", Int8Twin<ChannelShuffle>,
                                  "ChannelShuffle on a quantised tensor."> {
  void Describe(Schema& op);
};

struct Int8Slice : Named<"Int8Slice", Int8Twin<Slice>, "Slice on a quantised tensor."> {
  std::optional<int64_t> dim;
  int64_t start_idx = 0;
  int64_t end_idx = -1;

  void Describe(Schema& op);
  Recipe Infer(Specs& io) const;
};

struct Int8Concat {
  static constexpr std::string_view kName = "Int8Concat";
  static constexpr std::string_view kDoc =
      "Concat on quantised tensors. A piece that is not quantised like Y is rounded again.";
  ConcatArgs args = {.order = {""}};
  ResultQuantization result;

  struct Params {
    Pieces pieces;
    std::vector<Quantization> inputs;
    Quantization y;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

struct Int8ResizeNearest {
  static constexpr std::string_view kName = "Int8ResizeNearest";
  static constexpr std::string_view kDoc = "ResizeNearest on a quantised tensor, in NHWC.";
  ResizeArgs args;
  Integers output_size;
  ResultQuantization result;

  void Describe(Schema& op);
  Resampling Infer(Specs& io) const;
  static Kernel Cpu(const Resampling& resampling, const CpuDevice&);
};

}  // namespace doppio::ops
