// All that is needed to write an operator; docs/adding-an-operator.md walks through one.
//
// An operator is a default-constructible struct whose members are its arguments:
//
//   static constexpr std::string_view kName, kDoc;
//   void Describe(Schema&);                     inputs, outputs and arguments
//   Plan Infer(Specs&) const;                   checks shapes; Plan is any copyable type
//   static Kernel Cpu(const Plan&, const CpuDevice&);
//   static double Flops(const Plan&);           optional; none means no arithmetic
//   static double Bytes(const Plan&);           optional; none means all inputs and outputs, once
//   void Gradient(Backward&) const;             optional; may be static
//
// Internal: a built-in operator may also have `Cuda(plan, gpu)`, or in place of both a template
// `Compose(plan, device)` that puts its kernel together from others. One that draws
// numbers or has effects says `static constexpr bool kImpure = true`, or `bool Draws() const` if
// its arguments decide.
#pragma once

#include <any>
#include <memory>
#include <optional>
#include <string_view>

#include "doppio/base/error.h"
#include "doppio/runtime/op/backward.h"
#include "doppio/runtime/op/kernel.h"
#include "doppio/runtime/op/schema.h"
#include "doppio/runtime/op/specs.h"

namespace doppio::internal {

struct AnyPlan {
  std::any plan;
  double flops = 0;
  std::optional<double> bytes;
};

// What an operator does that works on the workspace itself; see runtime/net/action.h.
using Action = std::function<void()>;
struct ActionSite;

class AnyOperator {
 public:
  virtual ~AnyOperator() = default;
  virtual void Describe(Schema& schema) = 0;
  virtual AnyPlan Infer(Specs& specs) const = 0;
  virtual void Gradient(Backward& backward) const = 0;
  virtual bool Draws() const { return false; }
  virtual Action PrepareAction(const ActionSite&) const { return {}; }
};

template <class Op>
concept Differentiable = requires(const Op& op, Backward& backward) {
  op.Gradient(backward);
};

template <class Op>
class ErasedOperator final : public AnyOperator {
 public:
  using Plan = decltype(std::declval<const Op&>().Infer(std::declval<Specs&>()));

  static std::unique_ptr<AnyOperator> Create() { return std::make_unique<ErasedOperator>(); }

  static Kernel Cpu(const std::any& plan, const CpuDevice& cpu) {
    const auto& typed = std::any_cast<const Plan&>(plan);
    if constexpr (requires { Op::Cpu(typed, cpu); }) {
      return Op::Cpu(typed, cpu);
    } else {
      return Op::Compose(typed, cpu);
    }
  }

  const Op& op() const { return op_; }

  void Describe(Schema& schema) override { op_.Describe(schema); }

  AnyPlan Infer(Specs& specs) const override {
    const Plan plan = op_.Infer(specs);
    AnyPlan erased{plan};
    if constexpr (requires { Op::Flops(plan); }) erased.flops = Op::Flops(plan);
    if constexpr (requires { Op::Bytes(plan); }) erased.bytes = Op::Bytes(plan);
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
  Kernel (*cpu)(const std::any& plan, const CpuDevice&);  // Null for an action.
  // Its outputs follow from its inputs, and it does nothing else. Unknown of an application's.
  bool pure = false;
};

template <class Op>
constexpr OpEntry Entry(bool pure = false) {
  return {Op::kName,
          Op::kDoc,
          Differentiable<Op>,
          &ErasedOperator<Op>::Create,
          &ErasedOperator<Op>::Cpu,
          pure};
}

}  // namespace doppio::internal

namespace doppio::ops {
using internal::CudaDevice;
}
