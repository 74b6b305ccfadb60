// Internal: an OperatorDef with its type looked up, its arity checked and its arguments parsed.
// Running, shape inference and differentiation all start from it.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "doppio/runtime/op/registry.h"

namespace doppio {
class OperatorDef;
}

namespace doppio::internal {

// An Error that says which operator of a net it came from.
class OperatorError : public Error {
 public:
  OperatorError(int index, const std::string& message) : Error(message), index_(index) {}
  int index() const { return index_; }

 private:
  int index_;
};

struct Cost {
  double flops = 0;
  double bytes = 0;
};

struct Inference {
  std::any params;
  std::vector<InferredOutput> outputs;
  Cost cost;
};

// An output that names the same blob as an input.
struct InPlacePair {
  int output;
  int input;
};

// Errors from the constructor, Infer and Gradient are OperatorErrors.
class ParsedOp {
 public:
  // `index` is the operator's position in its net.
  ParsedOp(const OperatorDef& def, int index, const Registry& registry);

  const OpEntry& entry() const { return *entry_; }
  const Signature& signature() const { return signature_; }
  const std::vector<std::string>& inputs() const { return inputs_; }
  const std::vector<std::string>& outputs() const { return outputs_; }
  const std::vector<InPlacePair>& in_place_pairs() const { return in_place_pairs_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

  // Its arguments, if it is an Op. Otherwise null.
  template <class Op>
  const Op* As() const {
    return type_ == Op::kName ? &static_cast<const ErasedOperator<Op>&>(*op_).op() : nullptr;
  }

  // An argument as it was parsed, or its default. The operator must declare it with this type.
  template <class T>
  const T& Arg(std::string_view name) const {
    return *std::get<T*>(std::ranges::find(signature_.args, name, &ArgInfo::name)->field);
  }

  // The name that the net gives the operator, or else that of its first output.
  const std::string& label() const { return label_; }

  // Whether the blob behind this output is sure to keep the type and shape it had as an input.
  bool KeepsSpec(int output) const;

  // Only `spec.dtype`, `spec.shape` and `values` of each input need to be set.
  Inference Infer(std::span<InferredInput> inputs) const;

  // Also computes short lists of integers from others, as exported nets do with shapes.
  Inference InferWithValues(std::span<InferredInput> inputs) const;

  // Its outputs follow from its inputs, and it does nothing else.
  bool pure() const { return entry_->pure && !op_->Draws(); }

  // Whether it has no kernel: see runtime/net/workspace_op.h. Infer then throws ValuesUnknown.
  bool is_workspace_op() const { return entry_->cpu == nullptr; }
  const AnyOperator& instance() const { return *op_; }

  // `reached` says which outputs have a gradient.
  GradientRecipe Gradient(const std::vector<bool>& reached) const;

  // Throws `message` with the prefix "op 7 (FC -> fc6): ".
  [[noreturn]] void Fail(std::string_view message) const;

  // Returns `body()`, and turns what it throws into this operator's error.
  template <class Body>
  auto WithErrorContext(const Body& body) const {
    try {
      return body();
    } catch (const OperatorError&) {
      throw;
    } catch (const Cancelled&) {
      throw;
    } catch (const std::bad_alloc&) {
      Fail("out of memory");
    } catch (const std::exception& error) {
      Fail(error.what());
    }
  }

 private:
  void FindInPlacePairs();
  void CheckInput(int index, InputSpec& input) const;
  double BytesMoved(std::span<const InferredInput> inputs,
                    std::span<const InferredOutput> outputs) const;

  int index_;
  std::string type_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
  std::string label_;
  std::vector<InPlacePair> in_place_pairs_;
  const OpEntry* entry_ = nullptr;
  std::unique_ptr<AnyOperator> op_;
  Signature signature_;
  std::vector<std::string> warnings_;
};

}  // namespace doppio::internal
