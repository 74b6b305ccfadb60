#include "doppio/compiler/onnx/net_builder.h"

#include "doppio/kernels/map/in_float32.h"
#include "doppio/runtime/op/arguments.h"
#include "doppio/runtime/op/parsed_op.h"

namespace doppio::onnx {
namespace {

struct ArgumentWriter {
  Argument& arg;

  void operator()(int64_t value) const { arg.set_i(value); }
  void operator()(float value) const { arg.set_f(value); }
  void operator()(const std::string& value) const { arg.set_s(value); }
  void operator()(const Integers& list) const { arg.mutable_ints()->Add(list.begin(), list.end()); }
  void operator()(const Floats& list) const { arg.mutable_floats()->Add(list.begin(), list.end()); }
  void operator()(const Strings& list) const {
    arg.mutable_strings()->Add(list.begin(), list.end());
  }
  void operator()(const internal::Subnet& net) const { *arg.mutable_n() = *net; }
};

void RenameIn(NetDef& net, int first, const std::string& from, const std::string& to) {
  for (int i = first; i < net.op_size(); ++i) {
    OperatorDef& op = *net.mutable_op(i);
    std::replace(op.mutable_input()->begin(), op.mutable_input()->end(), from, to);
    std::replace(op.mutable_output()->begin(), op.mutable_output()->end(), from, to);
    for (Argument& arg : *op.mutable_arg()) {
      if (arg.has_n()) RenameIn(*arg.mutable_n(), 0, from, to);
    }
  }
}

Tensor WidenedCopy(const Tensor& half) {
  Tensor wide;
  wide.Resize({DType::kFloat32, half.shape()});
  ops::PrepareWidening(half.spec()).run({std::array{half.data()}, std::array{wide.data()}});
  return wide;
}

}  // namespace

std::string NetBuilder::NewName(const std::string& stem) {
  std::string name = stem;
  while (!names_.try_emplace(name).second) name = fmt::format("{}#{}", stem, ++names_[stem] + 1);
  return name;
}

Value NetBuilder::AddConstant(const std::string& name, Tensor tensor) {
  const DType dtype = tensor.dtype();
  weights_[name] = dtype == Stored(dtype) ? std::move(tensor) : WidenedCopy(tensor);
  return {name, dtype};
}

void NetBuilder::AddDefault(const std::string& name, Tensor tensor) {
  weights_[name] = std::move(tensor);
  defaults_.insert(name);
}

const Tensor* NetBuilder::constant(const std::string& name) const {
  const auto found = weights_.find(name);
  return found != weights_.end() && !defaults_.contains(name) ? &found->second : nullptr;
}

void NetBuilder::Emit(const std::string& name, std::string_view type, const Values& inputs,
                      const Args& args, const Values& outputs) {
  OperatorDef def = internal::MakeOperator(type);
  if (!name.empty()) def.set_name(name);
  for (const Value& input : inputs) {
    Require(static_cast<bool>(input), "an input is missing");
    def.add_input(input.name);
  }
  for (const Value& output : outputs) def.add_output(output.name);
  for (const Arg& arg : args)
    std::visit(ArgumentWriter{internal::ResetArgument(def, std::string(arg.name))}, arg.value);

  const internal::ParsedOp op(def, op_count(), registry_);
  for (const std::string& warning : op.warnings()) Fail("{}", warning);
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const internal::PortInfo& port = op.signature().input(i);
    if (inputs[i].dtype == DType::kObject) {
      Require(port.object_type != nullptr || op.is_workspace_op(), "a sequence is not a tensor");
      continue;
    }
    const uint32_t types = port.type_mask;
    Require((types >> static_cast<int>(Stored(inputs[i].dtype)) & 1) != 0,
            "{} is not supported here", inputs[i].dtype);
  }
  *nets_.back()->add_op() = std::move(def);
}

void NetBuilder::Rename(int first, const std::string& from, const std::string& to) {
  RenameIn(*nets_.back(), first, from, to);
}

std::shared_ptr<NetDef> NetBuilder::EndNet() {
  std::shared_ptr<NetDef> net = std::move(nets_.back());
  nets_.pop_back();
  return net;
}

}  // namespace doppio::onnx
