#include <fstream>

#include "doppio/base/lists.h"
#include "doppio/base/text.h"
#include "doppio/runtime/net/action.h"
#include "doppio/runtime/net/placement.h"
#include "doppio/workspace/actions.h"

namespace doppio::internal {
namespace {

class Branches {
 public:
  Branches(ActionSite site, std::array<Subnet, 2> defs)
      : site_(std::move(site)), defs_(std::move(defs)) {
    if (site_.renamed) own_.emplace(site_.environment.Beside(std::make_shared<BlobTable>()));
  }

  void Run() {
    const bool taken = ReadFlag(site_.inputs[0]->tensor(), site_.names.inputs[0]);
    if (own_) CarryIn();
    try {
      if (defs_[taken]) NetFor(taken).Run();
    } catch (const OperatorError& error) {
      Fail("in {}: {}", taken ? "then_net" : "else_net", error.what());
    }
    if (own_) CarryOut();
  }

 private:
  // Made when it is first taken, since what the other one reads need not exist.
  Net& NetFor(bool taken) {
    if (nets_[taken]) return *nets_[taken];
    NetDef def = *defs_[taken];
    if (!def.device_option().has_device_type())
      SetDevice(site_.device, *def.mutable_device_option());
    return nets_[taken].emplace(def, own_ ? *own_ : site_.environment);
  }

  // In an optimised net the blobs have other names, so the branches get a table of their own.
  void CarryIn() {
    own_->threads = site_.environment.threads;
    for (const std::string& name : site_.names.outputs)
      own_->blobs->Own(name).Replace([](Tensor& tensor) { tensor = Tensor(); });
    for (size_t i = 0; i < site_.inputs.size(); ++i) {
      const std::string& name = site_.names.inputs[i];
      const Tensor& value = site_.inputs[i]->tensor();
      own_->blobs->Own(name).Replace([&](Tensor& tensor) {
        tensor = Borrowed(value.spec(), value.data(), value.device());
        if (Contains(site_.names.outputs, name) && value.dtype() != DType::kUndefined)
          tensor = value.To(value.device());
      });
    }
  }

  void CarryOut() {
    for (size_t i = 0; i < site_.outputs.size(); ++i) {
      own_->blobs->Own(site_.names.outputs[i]).Replace([&](Tensor& result) {
        site_.outputs[i]->Replace([&](Tensor& tensor) { tensor = std::move(result); });
      });
    }
  }

  ActionSite site_;
  std::array<Subnet, 2> defs_;  // By the condition.
  std::optional<Environment> own_;
  std::array<std::optional<Net>, 2> nets_;
};

struct If {
  static constexpr std::string_view kName = "If";
  static constexpr std::string_view kDoc = "Runs one of two nets, on the blobs of the workspace.";
  Subnet then_net;
  Subnet else_net;

  void Describe(Schema& op) {
    op.Input("condition", TypeList<bool>(), "One element.");
    op.AnyInputs("read", kAnyType, "What the nets read. It need not be listed.");
    op.AnyOutputs("written", "What they write. Likewise.");
    op.Arg("then_net", then_net, "Required.");
    op.Arg("else_net", else_net, "For a false condition.");
  }

  Action Prepare(const ActionSite& site) const {
    Require(then_net != nullptr, "needs the argument then_net");
    return [branches = std::make_shared<Branches>(site, std::array{else_net, then_net})] {
      branches->Run();
    };
  }
};

std::string LineFor(const std::string& name, const Tensor& tensor, int64_t limit) {
  if (tensor.dtype() == DType::kUndefined)
    return fmt::format("{} has no value yet\n", Printable(name));
  const int64_t count = std::min(limit, tensor.shape().elements());
  Names values;
  kAnyType.Visit(tensor.dtype(), [&]<class T>(const T&) {
    for (const T& value : tensor.values<T>().first(count)) {
      if constexpr (kIsHalf<T>) {
        values.push_back(fmt::format("{}", ToFloat(value)));
      } else {
        values.push_back(fmt::format("{}", value));
      }
    }
  });
  if (count < tensor.shape().elements()) values.emplace_back("...");
  return Printable(fmt::format("{} {}: {}", name, tensor.spec(), Join(values, ", "))) + "\n";
}

struct Print {
  static constexpr std::string_view kName = "Print";
  static constexpr std::string_view kDoc =
      "Writes a line with a blob's name, type, shape and values to standard error.";
  int64_t limit = 0;
  int64_t every_n = 1;
  bool to_file = false;

  void Describe(Schema& op) {
    op.Input("X", kAnyType, "Any shape.");
    op.Arg("limit", limit, "The most values to write; 0 for 1000.").AtLeast(0);
    op.Arg("every_n", every_n, "Writes only at the first of so many runs.").AtLeast(1);
    op.Arg("to_file", to_file,
           "Adds the line to the blob's name + .log in the root folder instead, with _ for /.");
  }

  Action Prepare(const ActionSite& site) const {
    return [this, site, runs = int64_t{0}]() mutable {
      if (runs++ % every_n != 0) return;
      std::string name = site.names.inputs[0];
      const Blob& blob = *site.inputs[0];
      const std::string line =
          LineFor(name, site.environment.mirrors.Read(blob, {}), limit > 0 ? limit : 1000);
      if (!to_file) return void(std::fputs(line.c_str(), stderr));
      std::ranges::replace(name, '/', '_');
      const std::string path = site.environment.files.Resolve(name + ".log", /*as_given=*/false,
                                                              FilePolicy::Use::kWrite);
      Require(!(std::ofstream(path, std::ios::app) << line << std::flush).fail(), "cannot write {}",
              path);
    };
  }
};

}  // namespace

std::span<const OpEntry> ControlActions() {
  static constexpr std::array kEntries = {ErasedAction<If>::Entry(), ErasedAction<Print>::Entry()};
  return kEntries;
}

}  // namespace doppio::internal
