#include "doppio/tests/support/nets.h"

#include "doppio/base/text.h"
#include "doppio/runtime/tensor/tensor_proto.h"

namespace doppio {
namespace test {
namespace {

using internal::SplitList;

void AddArgument(const std::string& word, OperatorDef& op) {
  Argument& arg = *op.add_arg();
  arg.set_name(word.substr(0, word.find('=')));
  const std::string value = word.substr(word.find('=') + 1);
  const bool is_float = value.find('.') != std::string::npos;
  if (value[0] == '[') {
    for (const std::string& item : SplitList(value.substr(1, value.size() - 2), ',')) {
      is_float ? arg.add_floats(std::stof(item)) : arg.add_ints(std::stoll(item));
    }
  } else if (std::isalpha(value[0]) != 0) {
    arg.set_s(value);
  } else {
    is_float ? arg.set_f(std::stof(value)) : arg.set_i(std::stoll(value));
  }
}

}  // namespace

OperatorDef Op(const std::string& line) {
  OperatorDef op;
  bool after_arrow = false;
  for (const std::string& word : SplitList(line, ' ')) {
    if (!op.has_type()) {
      op.set_type(word);
    } else if (word == "->") {
      after_arrow = true;
    } else if (word.find('=') != std::string::npos) {
      AddArgument(word, op);
    } else {
      for (const std::string& blob : SplitList(word, ','))
        after_arrow ? op.add_output(blob) : op.add_input(blob);
    }
  }
  if (OnGpu()) op.mutable_device_option()->set_device_type(PROTO_CUDA);
  return op;
}

NetDef Net(const std::vector<std::string>& lines) {
  NetDef net;
  net.set_name("net");
  for (const std::string& line : lines) *net.add_op() = Op(line);
  return net;
}

std::string List(const std::vector<int64_t>& values) {
  std::string text;
  for (const int64_t value : values) text += (text.empty() ? "" : ",") + std::to_string(value);
  return "[" + text + "]";
}

testing::AssertionResult Throws(const std::function<void()>& action,
                                const std::vector<std::string>& words) {
  try {
    action();
  } catch (const Error& error) {
    for (const std::string& word : words) {
      if (std::string_view(error.what()).find(word) == std::string_view::npos) {
        return testing::AssertionFailure() << '"' << word << "\" is not in: " << error.what();
      }
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "no error";
}

}  // namespace test

void PrintTo(const Tensor& tensor, std::ostream* out) {
  *out << (tensor.dtype() == DType::kUndefined ? "nothing"
                                               : ToText(internal::TensorToProto(tensor.To({}))));
}

}  // namespace doppio
