// What an operator says about its inputs, outputs and arguments. The argument parser, the arity
// and type checks, the gradient builder and the operator reference all read it.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "doppio/runtime/tensor/tensor.h"

namespace doppio {

class NetDef;

// The types that an argument can have, beside bool, int64_t, float and std::string. Wrapping
// int64_t, float or Integers in std::optional tells an absent argument from a default.
using Integers = std::vector<int64_t>;
// Any scalar, list or tensor, as float32, int64 or string values. Null when absent.
using Literal = std::shared_ptr<const Tensor>;

namespace internal {

// A net as an argument. Null when absent.
using Subnet = std::shared_ptr<const NetDef>;

enum class Arity : uint8_t { kOne, kOptional, kOneOrMore, kAnyNumber };

struct PortInfo {
  std::string_view name;
  std::string_view doc;
  Arity arity;
  uint32_t type_mask = 0;
  bool shape_only = false;
  std::vector<int> in_place_inputs;
  bool in_place_keeps_spec = false;
  bool reshapes = false;
  bool shares_input = false;
  const ObjectType* object_type = nullptr;  // Instead of a type mask.

  bool required() const { return arity == Arity::kOne || arity == Arity::kOneOrMore; }
};

struct ArgInfo {
  using Field =
      std::variant<bool*, int64_t*, float*, std::string*, Integers*, Literal*, Subnet*,
                   std::optional<int64_t>*, std::optional<float>*, std::optional<Integers>*>;
  std::string_view name;
  std::string_view doc;
  Field field;
  int64_t min = std::numeric_limits<int64_t>::min();
  int64_t max = std::numeric_limits<int64_t>::max();
  std::vector<std::string_view> choices;
};

struct Signature {
  std::vector<PortInfo> inputs;
  std::vector<PortInfo> outputs;
  std::vector<ArgInfo> args;
  std::string* engine = nullptr;

  // The port behind a blob's position; the last may stand for many.
  int InputPort(int index) const { return std::min(index, static_cast<int>(inputs.size()) - 1); }
  const PortInfo& input(int index) const { return inputs[InputPort(index)]; }
  const PortInfo& output(int index) const {
    return outputs[std::min<size_t>(index, outputs.size() - 1)];
  }
  bool RunsInPlace(int output_index, int input_index) const;
};

}  // namespace internal

// Passed to an operator's Describe. Names and docs must outlive it, as literals do. Optional ports
// come after the required ones, and only the last may be variadic.
class Schema {
 public:
  // The three classes below refine what was just declared: op.Arg(...).AtLeast(1).
  class InputTraits {
   public:
    explicit InputTraits(internal::PortInfo& port) : port_(port) {}
    // The kernel never reads the values. They cost no bytes, and a gradient may use the blob
    // after an in-place operator has overwritten it.
    void ShapeOnly(bool shape_only = true) { port_.shape_only = shape_only; }

   private:
    internal::PortInfo& port_;
  };

  class OutputTraits {
   public:
    explicit OutputTraits(internal::PortInfo& port) : port_(port) {}
    // The kernel can write this output over these inputs, and it is an error if that would change
    // the blob's type or shape. Any sharing that is not declared still works, through a copy.
    void InPlace(std::initializer_list<int> inputs) {
      InPlaceIfSameShape(inputs);
      port_.in_place_keeps_spec = true;
    }
    // As InPlace, but a different shape takes the copy.
    void InPlaceIfSameShape(std::initializer_list<int> inputs) { port_.in_place_inputs = inputs; }
    // Internal: it has the first input's elements, so in place only the shape changes.
    void Reshapes() {
      InPlaceIfSameShape({0});
      port_.reshapes = true;
    }
    // Internal: it equals the first input, so the two may share memory instead of the kernel
    // running. A later write to either changes only that one.
    void SharesInput() {
      InPlace({0});
      port_.shares_input = true;
    }

   private:
    internal::PortInfo& port_;
  };

  class ArgTraits {
   public:
    explicit ArgTraits(internal::ArgInfo& arg) : arg_(arg) {}
    // For an integer, or each of a list.
    void AtLeast(int64_t min) { arg_.min = min; }
    void Between(int64_t min, int64_t max) {
      arg_.min = min;
      arg_.max = max;
    }
    // For a string. Case is ignored, and the field gets the spelling given here.
    void OneOf(std::initializer_list<std::string_view> choices) { arg_.choices = choices; }

   private:
    internal::ArgInfo& arg_;
  };

  Schema(internal::Signature& signature, std::optional<int> given_inputs)
      : signature_(signature), given_inputs_(given_inputs) {}

  // How many inputs the net gives, for an operator with several forms. The reference gives none.
  std::optional<int> given_inputs() const { return given_inputs_; }

  template <class... T>
  InputTraits Input(std::string_view name, TypeList<T...> types, std::string_view doc) {
    return AddInput(name, doc, internal::Arity::kOne, types.kMask);
  }
  template <class... T>
  InputTraits OptionalInput(std::string_view name, TypeList<T...> types, std::string_view doc) {
    return AddInput(name, doc, internal::Arity::kOptional, types.kMask);
  }
  template <class... T>
  InputTraits Inputs(std::string_view name, TypeList<T...> types, std::string_view doc) {
    return AddInput(name, doc, internal::Arity::kOneOrMore, types.kMask);
  }

  OutputTraits Output(std::string_view name, std::string_view doc);
  OutputTraits OptionalOutput(std::string_view name, std::string_view doc);
  OutputTraits Outputs(std::string_view name, std::string_view doc);

  // An object of type T: see runtime/tensor/object.h. The kernel finds it at in<T>(i) or out<T>(i),
  // and Infer does not set such an output.
  template <class T>
  void ObjectInput(std::string_view name, std::string_view doc) {
    AddInput(name, doc, internal::Arity::kOne, 0);
    signature_.inputs.back().object_type = &internal::kObjectType<T>;
  }
  template <class T>
  OutputTraits ObjectOutput(std::string_view name, std::string_view doc) {
    const OutputTraits traits = Output(name, doc);
    signature_.outputs.back().object_type = &internal::kObjectType<T>;
    return traits;
  }

  // `field` is a member of the operator. Its initial value is the default.
  template <class T>
  ArgTraits Arg(std::string_view name, T& field, std::string_view doc) {
    return AddArg(name, doc, &field);
  }

  // Internal: any number of blobs, or none.
  template <class... T>
  void AnyInputs(std::string_view name, TypeList<T...> types, std::string_view doc) {
    AddInput(name, doc, internal::Arity::kAnyNumber, types.kMask);
  }
  void AnyOutputs(std::string_view name, std::string_view doc) {
    AddOutput(name, doc, internal::Arity::kAnyNumber);
  }

  // Internal: gives `field` the OperatorDef's list of engines.
  void Engine(std::string& field) { signature_.engine = &field; }

 private:
  InputTraits AddInput(std::string_view name, std::string_view doc, internal::Arity arity,
                       uint32_t type_mask);
  OutputTraits AddOutput(std::string_view name, std::string_view doc, internal::Arity arity);
  ArgTraits AddArg(std::string_view name, std::string_view doc, internal::ArgInfo::Field field);

  internal::Signature& signature_;
  std::optional<int> given_inputs_;
};

namespace internal {
// "float32, float64", or "any type".
std::string TypeNames(uint32_t type_mask);
}  // namespace internal

}  // namespace doppio
