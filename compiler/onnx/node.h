// Internal: what a *translation* works with. A translation is a function that is given one ONNX
// node, emits the operators that mean the same, and returns the node's outputs:
//
//   Values Softsign(Node& node) {
//     const Value x = node.input(0);
//     const Value size = node.Emit("Add", {node.Emit("Abs", {x}), node.Scalar(1, x.dtype)});
//     return {node.Emit("Div", {x, size})};
//   }
//
// It knows the types of values and the elements of constants, but no shapes and no ranks. To refuse
// a node it throws Error. A node with an attribute that its translation has not read is refused
// too.
#pragma once

#include <functional>
#include <variant>

#include "doppio/runtime/op/schema.h"

namespace doppio::onnx {

struct NarrowType;
struct Sequence;

// A blob of the net, with the type that the model gives it.
struct Value {
  std::string name;  // Empty for an input that is left out.
  DType dtype = DType::kUndefined;
  // Only of a sequence, whose dtype is kObject: see operators/sequence.h.
  std::shared_ptr<const Sequence> sequence;
  // Set if the model's type is narrower than `dtype`: see narrow_types.h.
  const NarrowType* narrow = nullptr;

  explicit operator bool() const { return !name.empty(); }
};
using Values = std::vector<Value>;

// The type of the blob behind a value. 16-bit floats are held, and so computed, in float32.
constexpr DType Stored(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16 ? DType::kFloat32 : dtype;
}

// The types that Stored gives, but for strings.
inline constexpr TypeList<float, double, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, bool>
    kStoredNumbers;

// The type that ONNX means by a number. Throws for one that tensors cannot have, such as uint64.
DType ElementType(int64_t number);

using Floats = std::vector<float>;
using Strings = std::vector<std::string>;

// An argument of an operator: {"axis", 1}.
struct Arg {
  std::string_view name;
  std::variant<int64_t, float, std::string, Integers, Floats, Strings, internal::Subnet> value;
};
using Args = std::vector<Arg>;

// A graph of a node's attribute, as a net that reads the blobs around it by their names.
struct Subgraph {
  std::shared_ptr<NetDef> net;
  Values inputs;
  // The net writes each of them, and no two are the same.
  Values outputs;
};

class Node {
 public:
  virtual std::string_view type() const = 0;
  // The version of its domain that the model, or the function around it, imports.
  virtual int64_t opset() const = 0;

  // With those that are left out.
  virtual const Values& inputs() const = 0;
  // The first throws if it is left out.
  Value input(size_t index) const;
  Value optional_input(size_t index) const;

  // With those that are left out. A translation may return fewer, if the rest are left out.
  virtual size_t output_count() const = 0;
  virtual bool has_output(size_t index) const = 0;

  // T is int64_t, float, std::string, Integers, Floats or Strings.
  template <class T>
  std::optional<T> FindAttribute(std::string_view name) {
    T value{};
    return ReadAttribute(name, &value) ? std::optional(std::move(value)) : std::nullopt;
  }
  template <class T>
  T Attribute(std::string_view name, const std::type_identity_t<T>& fallback) {
    return FindAttribute<T>(name).value_or(fallback);
  }
  template <class T>
  T Attribute(std::string_view name) {
    T value{};
    Require(ReadAttribute(name, &value), "the attribute {} is missing", name);
    return value;
  }
  bool Flag(std::string_view name, bool fallback = false) {
    return Attribute<int64_t>(name, fallback ? 1 : 0) != 0;
  }
  // As a constant. It is left out if the node has no such attribute.
  virtual Value TensorAttribute(std::string_view name) = 0;
  // For an attribute that cannot change the result.
  virtual void IgnoreAttribute(std::string_view name) = 0;

  // The elements of a value that no call can change, in its Stored type. Null for any other.
  virtual const Tensor* constant(const Value& value) const = 0;
  // The same for int32 or int64, and for a single number of any type.
  std::optional<Integers> ConstantIntegers(const Value& value) const;
  std::optional<double> ConstantNumber(const Value& value) const;

  // Adds an operator, and returns its outputs, which have these types. Inputs at the end may be
  // left out. Throws unless the operator takes the arguments and the inputs' types.
  virtual Values EmitMany(std::string_view type, Values inputs, const Args& args,
                          const std::vector<DType>& outputs) = 0;
  // For one output, which by default has the type of the first input.
  Value Emit(std::string_view type, Values inputs, const Args& args = {},
             std::optional<DType> output = {});

  // These make constants.
  virtual Value Constant(Tensor tensor) = 0;
  Value Scalar(double number, DType dtype);
  Value List(const Integers& integers);

  // As ONNX's Cast, so to 16 bits it rounds. Emits nothing if it need not.
  Value Cast(const Value& value, DType dtype);

  // Translates an attribute's graph into a net of its own, with inputs of these types.
  virtual Subgraph TranslateGraph(std::string_view attribute, const std::vector<DType>& inputs) = 0;
  // Emits the operators of an attribute's graph here, and returns its outputs.
  virtual Values InlineGraph(std::string_view attribute, const Values& inputs) = 0;
  // As TranslateGraph, for the operators that `body` emits. It is given the net's inputs.
  virtual Subgraph EmitNet(const std::vector<DType>& inputs,
                           const std::function<Values(const Values&)>& body) = 0;

 protected:
  using Field = std::variant<int64_t*, float*, std::string*, Integers*, Floats*, Strings*>;

  ~Node() = default;
  virtual bool ReadAttribute(std::string_view name, Field field) = 0;
};

using Translation = Values (*)(Node&);

// By the operator's name, which outside ONNX's own domain is "domain::name". Null if there is none.
// operators/table.cc defines it.
Translation FindTranslation(std::string_view name);

}  // namespace doppio::onnx
