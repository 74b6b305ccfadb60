// The operators of the rules in row_rules.h.
#pragma once

#include "doppio/operators/optimizer/row_rules.h"
#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

struct PerRowOperator {
  struct Params {
    RuleRows rows;
    double flops;
    double bytes;
  };

  static double Flops(const Params& params) { return params.flops; }
  static double Bytes(const Params& params) { return params.bytes; }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
  static Kernel Cuda(const Params& params, const CudaDevice& gpu);
};

struct RowWiseSparseAdagrad : PerRowOperator {
  static constexpr std::string_view kName = "RowWiseSparseAdagrad";
  static constexpr std::string_view kDoc =
      "SparseAdagrad with one sum for each row, of the means of its gradient's squares.";
  rule::RowWiseAdagrad update;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

struct RowWiseSparseAdam : PerRowOperator {
  static constexpr std::string_view kName = "RowWiseSparseAdam";
  static constexpr std::string_view kDoc = "SparseAdam with one mean of squares for each row.";
  rule::RowWiseAdam update;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

struct SmartDecaySparseAdam : PerRowOperator {
  static constexpr std::string_view kName = "SmartDecaySparseAdam";
  static constexpr std::string_view kDoc =
      "SparseAdam that first makes up for the steps since a row's last update. It corrects no "
      "bias.";
  rule::SmartDecayAdam update;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

struct RowWiseCounter : PerRowOperator {
  static constexpr std::string_view kName = "RowWiseCounter";
  static constexpr std::string_view kDoc =
      "Counts the updates of each row, and lets old ones fade.";
  rule::Counter update;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

struct Ftrl : PerRowOperator {
  static constexpr std::string_view kName = "Ftrl";
  static constexpr std::string_view kDoc =
      "Follow the regularised leader, whose L1 penalty makes parameters exactly 0.";
  rule::Ftrl update;
  std::optional<float> alpha;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

struct SparseFtrl : PerRowOperator {
  static constexpr std::string_view kName = "SparseFtrl";
  static constexpr std::string_view kDoc = "Ftrl on some rows.";
  rule::Ftrl update;
  std::optional<float> alpha;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

struct SparseNormalize : PerRowOperator {
  static constexpr std::string_view kName = "SparseNormalize";
  static constexpr std::string_view kDoc = "Scales some rows to an L2 norm.";
  rule::Normalize update;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

struct SparseLpRegularizer : PerRowOperator {
  static constexpr std::string_view kName = "SparseLpRegularizer";
  static constexpr std::string_view kDoc =
      "Shrinks some rows. With p=2 it multiplies by 1 - reg_lambda, and with p=1 it moves each "
      "element towards 0 by up to reg_lambda.";
  rule::Shrink update;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

struct EnsureClipped : PerRowOperator {
  static constexpr std::string_view kName = "EnsureClipped";
  static constexpr std::string_view kDoc = "Clips a parameter, or only some of its rows.";
  rule::Clip update;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

}  // namespace doppio::ops
