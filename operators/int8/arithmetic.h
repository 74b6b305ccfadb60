// Activations and sums of quantised tensors. Each computes on the real values, and rounds once.
#pragma once

#include "doppio/operators/checks.h"
#include "doppio/operators/quantized.h"

namespace doppio::ops {

// A function of one quantised value is a table of 256 bytes.
struct Int8Function {
  ResultQuantization result;

  struct Params {
    int64_t elements;
    Quantization x;
    Quantization y;
    std::function<double(double)> function;
  };

  static void DescribePorts(Schema& op, std::string_view y_doc);
  static Params Apply(Specs& io, Quantization y, std::function<double(double)> function);
  static double Flops(const Params& params) { return static_cast<double>(params.elements); }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

struct Int8Relu : Named<"Int8Relu", Int8Function, "Relu on a quantised tensor."> {
  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

struct Int8LeakyRelu : Named<"Int8LeakyRelu", Int8Function, "LeakyRelu on a quantised tensor."> {
  float alpha = 0.01F;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

struct Int8Sigmoid : Named<"Int8Sigmoid", Int8Function, "Sigmoid on a quantised tensor."> {
  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

struct Int8Softmax {
  static constexpr std::string_view kName = "Int8Softmax";
  static constexpr std::string_view kDoc = "Softmax on a quantised tensor.";
  ResultQuantization result;
  int64_t axis = 1;

  struct Params {
    Shape::Matrix rows;
    TensorSpec x;
    TensorSpec y;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static double Flops(const Params& params) { return PerElement(5, params.x.shape); }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

struct Int8Summation {
  enum Kind : uint8_t { kAdd, kAddRelu, kSum, kSumRelu };

  explicit Int8Summation(Kind kind)
      : two_terms(kind == kAdd || kind == kAddRelu), relu(kind == kAddRelu || kind == kSumRelu) {}

  bool two_terms;
  bool relu;
  ResultQuantization result;

  struct Params {
    int64_t elements;
    std::vector<Quantization> terms;
    Quantization y;
    Clamp clamp;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static double Flops(const Params& params) {
    return PerElement(1, {params.elements, std::ssize(params.terms) - 1});
  }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

using Int8Add = Named<"Int8Add", With<Int8Summation, Int8Summation::kAdd>,
                      "The sum of two quantised tensors, whose scales may differ.">;
using Int8AddRelu =
    Named<"Int8AddRelu", With<Int8Summation, Int8Summation::kAddRelu>, "Int8Add, and then Relu.">;
using Int8Sum = Named<"Int8Sum", With<Int8Summation, Int8Summation::kSum>,
                      "The sum of quantised tensors, whose scales may differ.">;
using Int8SumRelu =
    Named<"Int8SumRelu", With<Int8Summation, Int8Summation::kSumRelu>, "Int8Sum, and then Relu.">;

}  // namespace doppio::ops
