#include "doppio/runtime/op/arguments.h"

#include "doppio/base/text.h"
#include "doppio/proto/io.h"
#include "doppio/runtime/op/step_net.h"
#include "doppio/runtime/tensor/tensor_proto.h"

namespace doppio::internal {
namespace {

std::string_view Content(const Argument& arg) {
  if (arg.has_i()) return "an integer (i)";
  if (arg.has_f()) return "a float (f)";
  if (arg.has_s()) return "a string (s)";
  if (arg.has_t()) return "a tensor (t)";
  if (arg.ints_size() > 0) return "a list of integers (ints)";
  if (arg.floats_size() > 0) return "a list of floats (floats)";
  if (arg.strings_size() > 0) return "a list of strings (strings)";
  if (arg.has_n() || arg.nets_size() + arg.tensors_size() + arg.qtensors_size() > 0) {
    return "a net or a list of messages";
  }
  return "empty";
}

template <class T, class List>
Tensor ListTensor(const List& list) {
  Tensor tensor(kDTypeOf<T>, {list.size()});
  std::copy(list.begin(), list.end(), tensor.values<T>().begin());
  return tensor;
}

// Reads one argument into a field of any of the types in ArgInfo::Field.
class Reader {
 public:
  Reader(const Argument& arg, const ArgInfo& info) : arg_(arg), info_(info) {}

  void operator()(bool* field) const {
    Expect(arg_.has_i(), "0 or 1 (i)");
    *field = arg_.i() != 0;
  }

  void operator()(int64_t* field) const {
    Expect(arg_.has_i(), "an integer (i)");
    *field = InRange(arg_.i());
  }

  void operator()(float* field) const {
    Expect(arg_.has_f() || arg_.has_i(), "a number (f)");
    *field = arg_.has_f() ? arg_.f() : static_cast<float>(arg_.i());
  }

  void operator()(std::string* field) const {
    Expect(arg_.has_s(), "a string (s)");
    *field = info_.choices.empty() ? arg_.s() : Choice();
  }

  void operator()(Integers* field) const {
    Expect(arg_.ints_size() > 0 || IsEmpty(), "a list of integers (ints)");
    field->clear();
    for (const int64_t value : arg_.ints()) field->push_back(InRange(value));
  }

  void operator()(Literal* field) const { *field = std::make_shared<const Tensor>(AsTensor()); }

  void operator()(Subnet* field) const {
    Expect(arg_.has_n() || (arg_.has_s() && arg_.name() == kStepNet), "a net (n)");
    *field = std::make_shared<const NetDef>(NetIn(arg_));
  }

  template <class T>
  void operator()(std::optional<T>* field) const {
    (*this)(&field->emplace());
  }

 private:
  bool IsEmpty() const { return Content(arg_) == "empty"; }

  void Expect(bool condition, std::string_view expected) const {
    Require(condition, "argument '{}' must be {}, but is {}", info_.name, expected, Content(arg_));
  }

  int64_t InRange(int64_t value) const {
    Require(value >= info_.min, "argument '{}' is {}, but must be at least {}", info_.name, value,
            info_.min);
    Require(value <= info_.max, "argument '{}' is {}, but must be at most {}", info_.name, value,
            info_.max);
    return value;
  }

  std::string Choice() const {
    const std::vector<std::string> choices(info_.choices.begin(), info_.choices.end());
    for (const std::string& choice : choices) {
      if (EqualIgnoringCase(choice, arg_.s())) return choice;
    }
    Fail("argument '{}' is '{}', but must be {}", info_.name, arg_.s(), Join(choices, " or "));
  }

  Tensor AsTensor() const {
    if (arg_.has_i()) return Tensor::Of<int64_t>({}, {arg_.i()});
    if (arg_.has_f()) return Tensor::Of<float>({}, {arg_.f()});
    if (arg_.has_s()) return Tensor::Of<std::string>({}, {arg_.s()});
    if (arg_.has_t()) return TensorFromProto(arg_.t());
    if (arg_.ints_size() > 0) return ListTensor<int64_t>(arg_.ints());
    if (arg_.strings_size() > 0) return ListTensor<std::string>(arg_.strings());
    Expect(arg_.floats_size() > 0 || IsEmpty(), "numbers or strings");
    return ListTensor<float>(arg_.floats());
  }

  const Argument& arg_;
  const ArgInfo& info_;
};

}  // namespace

std::vector<std::string> ParseArguments(const OperatorDef& def, const Signature& signature) {
  RequireShallow(def);
  std::vector<std::string_view> names;
  names.reserve(signature.args.size());
  for (const ArgInfo& info : signature.args) names.push_back(info.name);

  std::vector<std::string> warnings;
  std::vector<const Argument*> given(names.size());
  for (const Argument& arg : def.arg()) {
    const size_t index = std::find(names.begin(), names.end(), arg.name()) - names.begin();
    if (index < names.size()) {
      Require(given[index] == nullptr ||
                  given[index]->SerializePartialAsString() == arg.SerializePartialAsString(),
              "argument '{}' is given twice, with different values", arg.name());
      given[index] = &arg;
      std::visit(Reader(arg, signature.args[index]), signature.args[index].field);
    } else if (!AcceptUndeclared(def.type(), arg)) {
      warnings.push_back(fmt::format("{} ignores the unknown argument '{}'{}", def.type(),
                                     Printable(arg.name()), Suggestion(arg.name(), names)));
    }
  }
  return warnings;
}

NetDef NetIn(const Argument& arg) {
  return arg.has_n() || arg.s().empty() ? arg.n() : ParseNet(arg.s(), arg.name());
}

OperatorDef MakeOperator(std::string_view type, const std::vector<std::string>& inputs,
                         const std::vector<std::string>& outputs) {
  OperatorDef def;
  def.set_type(std::string(type));
  def.mutable_input()->Add(inputs.begin(), inputs.end());
  def.mutable_output()->Add(outputs.begin(), outputs.end());
  return def;
}

void RemoveArgument(OperatorDef& def, const std::string& name) {
  auto& args = *def.mutable_arg();
  args.erase(std::remove_if(args.begin(), args.end(),
                            [&](const Argument& arg) { return arg.name() == name; }),
             args.end());
}

Argument& ResetArgument(OperatorDef& def, const std::string& name) {
  RemoveArgument(def, name);
  Argument& arg = *def.add_arg();
  arg.set_name(name);
  return arg;
}

}  // namespace doppio::internal
