// Sequences: lists of tensors whose length only a run can tell. A position counts from the end if
// it is negative.
#pragma once

#include <variant>

#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

// The tensors never change, so a copy of the list shares them.
struct TensorSequence {
  static constexpr std::string_view kName = "TensorSequence";
  std::vector<std::shared_ptr<const Tensor>> tensors;

  [[noreturn]] static std::string Save() { Fail("a sequence cannot be saved or fetched"); }
  [[noreturn]] static void Load(std::string_view) { Fail("a sequence cannot be loaded"); }
};

// The sequence operators learn all else from the sequence, as they run.
struct SequenceParams {
  std::vector<TensorSpec> inputs;
  DType dtype = DType::kUndefined;
  int64_t axis = 0;
  bool stacked = false;  // The tensors of the sequence lack the axis.
};

struct SequenceConstruct {
  static constexpr std::string_view kName = "SequenceConstruct";
  static constexpr std::string_view kDoc = "Makes a sequence of copies of some tensors.";

  static void Describe(Schema& op);
  static SequenceParams Infer(Specs& io);
  static Kernel Cpu(const SequenceParams& params, const CpuDevice&);
};

struct CopySequence {
  static constexpr std::string_view kName = "CopySequence";
  static constexpr std::string_view kDoc = "Copies a sequence. The two share their tensors.";

  static void Describe(Schema& op);
  static std::monostate Infer(Specs&) { return {}; }
  static Kernel Cpu(std::monostate, const CpuDevice&);
};

struct SequenceInsert {
  static constexpr std::string_view kName = "SequenceInsert";
  static constexpr std::string_view kDoc = "Makes a sequence with one more tensor.";

  static void Describe(Schema& op);
  static SequenceParams Infer(Specs& io);
  static Kernel Cpu(const SequenceParams& params, const CpuDevice&);
};

struct SequenceErase {
  static constexpr std::string_view kName = "SequenceErase";
  static constexpr std::string_view kDoc = "Makes a sequence without one of the tensors.";

  static void Describe(Schema& op);
  static SequenceParams Infer(Specs& io);
  static Kernel Cpu(const SequenceParams& params, const CpuDevice&);
};

struct SequenceAt {
  static constexpr std::string_view kName = "SequenceAt";
  static constexpr std::string_view kDoc = "Copies one tensor out of a sequence.";
  int64_t dtype = 1;

  void Describe(Schema& op);
  SequenceParams Infer(Specs& io) const;
  static Kernel Cpu(const SequenceParams& params, const CpuDevice&);
};

struct SequenceLength {
  static constexpr std::string_view kName = "SequenceLength";
  static constexpr std::string_view kDoc = "The number of tensors in a sequence.";

  static void Describe(Schema& op);
  static std::monostate Infer(Specs& io);
  static Kernel Cpu(std::monostate, const CpuDevice&);
};

struct SplitToSequence {
  static constexpr std::string_view kName = "SplitToSequence";
  static constexpr std::string_view kDoc = "Cuts a tensor along an axis, into a sequence.";
  int64_t axis = 0;
  bool keepdims = true;

  void Describe(Schema& op);
  SequenceParams Infer(Specs& io) const;
  static Kernel Cpu(const SequenceParams& params, const CpuDevice&);
};

struct ConcatFromSequence {
  static constexpr std::string_view kName = "ConcatFromSequence";
  static constexpr std::string_view kDoc = "Joins the tensors of a sequence along an axis.";
  int64_t axis = 0;
  bool add_axis = false;
  int64_t dtype = 1;

  void Describe(Schema& op);
  SequenceParams Infer(Specs& io) const;
  static Kernel Cpu(const SequenceParams& params, const CpuDevice&);
};

}  // namespace doppio::ops
