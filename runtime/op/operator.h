// All that is needed to write an operator; docs/adding-an-operator.md walks through one.
//
// An operator is a default-constructible struct whose members are its arguments:
//
//   static constexpr std::string_view kName, kDoc;
//   void Describe(Schema&);                     inputs, outputs and arguments
//   Params Infer(Specs&) const;                 checks shapes; Params is any copyable type
//   static Kernel Cpu(const Params&, const CpuDevice&);
//   static double Flops(const Params&);         optional; none means no arithmetic
//   static double Bytes(const Params&);         optional; none means all inputs and outputs, once
//   void Gradient(Backward&) const;             optional; may be static
//
// Built-in operators can do more; see operators/family.h.
#pragma once

#include <any>
#include <memory>
#include <optional>
#include <string_view>

#include "doppio/base/error.h"
#include "doppio/runtime/kernel/kernel.h"
#include "doppio/runtime/op/backward.h"
#include "doppio/runtime/op/schema.h"
#include "doppio/runtime/op/specs.h"

namespace doppio::internal {

struct AnyParams {
  std::any params;
  double flops = 0;
  std::optional<double> bytes;
};

class AnyOperator {
 public:
  virtual ~AnyOperator() = default;
  virtual void Describe(Schema& schema) = 0;
  virtual AnyParams Infer(Specs& specs) const = 0;
  virtual void Gradient(Backward& backward) const = 0;
  virtual bool Draws() const { return false; }
};

template <class Op>
concept Differentiable = requires(const Op& op, Backward& backward) {
  op.Gradient(backward);
};

template <class Op>
class ErasedOperator final : public AnyOperator {
 public:
  using Params = decltype(std::declval<const Op&>().Infer(std::declval<Specs&>()));

  static std::unique_ptr<AnyOperator> Create() { return std::make_unique<ErasedOperator>(); }

  static Kernel Cpu(const std::any& params, const CpuDevice& cpu) {
    return Op::Cpu(std::any_cast<const Params&>(params), cpu);
  }

  const Op& op() const { return op_; }

  void Describe(Schema& schema) override { op_.Describe(schema); }

  AnyParams Infer(Specs& specs) const override {
    const Params params = op_.Infer(specs);
    AnyParams erased{params};
    if constexpr (requires { Op::Flops(params); }) erased.flops = Op::Flops(params);
    if constexpr (requires { Op::Bytes(params); }) erased.bytes = Op::Bytes(params);
    return erased;
  }

  void Gradient(Backward& backward) const override {
    if constexpr (Differentiable<Op>) op_.Gradient(backward);
  }

  bool Draws() const override {
    if constexpr (requires { op_.Draws(); }) return op_.Draws();
    return false;
  }

 private:
  Op op_;
};

struct OpEntry {
  std::string_view name;
  std::string_view doc;
  bool differentiable;
  std::unique_ptr<AnyOperator> (*create)();
  Kernel (*cpu)(const std::any& params, const CpuDevice&);  // Null for a workspace op.
  // Its outputs follow from its inputs, and it does nothing else. Unknown of an application's.
  bool pure = false;
  // The CUDA plugin has a kernel for it, though perhaps not for every type.
  bool has_cuda = false;
};

template <class Op>
constexpr OpEntry Entry(bool pure = false, decltype(OpEntry::cpu) cpu = &ErasedOperator<Op>::Cpu,
                        bool has_cuda = false) {
  return {Op::kName, Op::kDoc, Differentiable<Op>, &ErasedOperator<Op>::Create, cpu,
          pure,      has_cuda};
}

}  // namespace doppio::internal
