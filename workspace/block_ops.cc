// While and Do, whose nets work on the blobs around them by name, and the scopes of Do.
#include "doppio/runtime/net/control_flow.h"
#include "doppio/workspace/blob_values.h"
#include "doppio/workspace/nested_net.h"
#include "doppio/workspace/registry.h"

namespace doppio::internal {
namespace {

// An environment with blobs of its own, and the settings that another has at each run.
class InnerEnvironment {
 public:
  InnerEnvironment(Environment& outer, std::shared_ptr<BlobTable> parent)
      : outer_(outer), inner_(outer.WithBlobs(std::make_shared<BlobTable>(std::move(parent)))) {
    inner_.cancelled = [&outer] { return outer.cancelled && outer.cancelled(); };
  }

  Environment& Updated() {
    inner_.threads = outer_.threads;
    inner_.files = outer_.files;
    return inner_;
  }

 private:
  const Environment& outer_;
  Environment inner_;
};

// The operator's blobs under the names that its nets use. In a workspace they have them anyway.
// A compiled net has renamed them, so there they are passed to and from a table of their own.
class NamedBlobs {
 public:
  explicit NamedBlobs(const WorkspaceOpContext& context) : context_(context) {
    if (!context.renamed) return;
    BlobTable& blobs = *own_.emplace(context.environment, nullptr).Updated().blobs;
    for (const std::string& name : context.names.outputs) outputs_.push_back(&blobs.Own(name));
    for (const std::string& name : context.names.inputs) {
      const bool written = blobs.Find(name) != nullptr;
      inputs_.push_back({&blobs.Own(name), written});
    }
  }

  Environment& Enter() {
    if (!own_) return context_.environment;
    for (Blob* output : outputs_) output->Clear();  // No call sees another's values.
    for (size_t i = 0; i < inputs_.size(); ++i) {
      Blob& blob = *inputs_[i].blob;
      const Tensor& value = context_.inputs[i]->tensor();
      const bool constant = context_.nested != nullptr && context_.nested->IsConstant(i);
      if (inputs_[i].written) {
        CopyBlob(*context_.inputs[i], blob);
      } else if (!constant || blob.tensor().data() == nullptr) {  // A weight is packed once.
        blob.Set(Borrowed(value.spec(), value.data(), value.device()));
      }
    }
    return own_->Updated();
  }

  void Leave() {
    for (size_t i = 0; i < outputs_.size(); ++i) CopyBlob(*outputs_[i], *context_.outputs[i]);
  }

 private:
  struct Input {
    Blob* blob;
    bool written;
  };

  const WorkspaceOpContext& context_;
  std::optional<InnerEnvironment> own_;
  std::vector<Input> inputs_;
  std::vector<Blob*> outputs_;
};

// An argument's net. It is made when it first runs, since its inputs need not exist before.
struct LazyNet {
  Subnet def;
  std::shared_ptr<Net> net;

  void Run(std::string_view argument, const WorkspaceOpContext& context, Environment& environment) {
    if (!def) return;
    try {
      if (!net) net = std::make_shared<Net>(OnDeviceOf(context, *def), environment);
      net->Run();
    } catch (const OperatorError& error) {
      Fail("in {}: {}", argument, error.what());
    }
  }
};

struct While {
  static constexpr std::string_view kName = "While";
  static constexpr std::string_view kDoc =
      "Runs a net on the blobs of the workspace, for as long as a condition is true.";
  std::shared_ptr<NamedBlobs> blobs;
  LazyNet init_net;
  LazyNet cond_net;
  LazyNet loop_net;

  void Describe(Schema& op) {
    op.Input("condition", TypeList<bool>(), "One element. It is read before each iteration.");
    op.AnyInputs("read", kAnyType, "What the nets read. It need not be listed.");
    op.AnyOutputs("written", "What they write. Likewise.");
    op.Arg("loop_net", loop_net.def, "Required.");
    op.Arg("cond_net", cond_net.def, "Runs each time before the condition is read.");
    op.Arg("init_net", init_net.def, "Runs once, before the others. Caffe2 has none.");
  }

  void Run(const WorkspaceOpContext& context) {
    Require(loop_net.def != nullptr, "needs the argument loop_net");
    if (!blobs) blobs = std::make_shared<NamedBlobs>(context);
    Environment& environment = blobs->Enter();
    const Blob& condition = environment.blobs->Get(context.names.inputs[0]);
    init_net.Run("init_net", context, environment);
    while (true) {
      environment.ThrowIfCancelled();  // The nets may be empty.
      cond_net.Run("cond_net", context, environment);
      if (!ReadFlag(condition.tensor(), context.names.inputs[0])) break;
      loop_net.Run("loop_net", context, environment);
    }
    blobs->Leave();
  }

  static void Gradient(Backward&) {}  // The backward pass looks into its nets.
};

// Caffe2 keeps the blobs of every run of a Do here, for a gradient that may follow. Our gradients
// have a tape instead, so this only serves the backward passes that Caffe2 has made.
struct DoScope : Unsaved {
  static constexpr std::string_view kName = "Scope";
  int64_t runs = 0;
  std::weak_ptr<BlobTable> last_run;
};

struct CreateScope {
  static constexpr std::string_view kName = "CreateScope";
  static constexpr std::string_view kDoc = "Makes the last input of Do.";

  static void Describe(Schema& op) { op.ObjectOutput<DoScope>("scope", "An empty scope."); }
  static void Run(const WorkspaceOpContext& context) {
    MutableObject<DoScope>(*context.outputs[0]) = {};
  }
};

struct HasScope {
  static constexpr std::string_view kName = "HasScope";
  static constexpr std::string_view kDoc = "Whether a Do has run in a scope.";

  static void Describe(Schema& op) {
    op.ObjectInput<DoScope>("scope", "From CreateScope.");
    op.Output("used", "A bool scalar. Each gradient Do of Caffe2's takes one run back.");
  }
  static void Run(const WorkspaceOpContext& context) {
    WriteFlag(ObjectAt<DoScope>(context, 0).runs > 0, *context.outputs[0]);
  }
};

// The blobs of a Do's net. One that is bound under its own name is the outer blob itself.
class DoFrame {
 public:
  DoFrame(Environment& outer, const NetDef& net, const std::vector<Binding>& bindings)
      : inner_(outer, outer.blobs) {
    BlobTable& blobs = *environment().blobs;
    const Names all_written = WrittenBlobs(net);
    const NameSet<> written(all_written.begin(), all_written.end());
    NameSet<> bound;
    NameSet<> outer_names;
    for (const auto& [inner, name, is_output] : bindings) {
      Require(bound.insert(inner).second, "inner_blobs has '{}' twice", inner);
      Require(outer_names.insert(name).second, "outer_blobs_idx has '{}' twice", name);
      Require(is_output || !written.contains(inner), "its net writes '{}', but '{}' is no output",
              inner, name);
      if (inner != name)
        renamed_.push_back({&outer.blobs->Get(name), &blobs.Own(inner), is_output});
    }
    for (const std::string& name : AllBlobs(net)) {
      if (!bound.contains(name)) blobs.Own(name);
    }
    for (const std::string& name : FreeInputs(net)) {
      if (!bound.contains(name)) unbound_inputs_.push_back(name);
    }
  }

  Environment& environment() { return inner_.Updated(); }

  // Gives the net what it reads of another Do's blobs.
  void Inherit(BlobTable& other) {
    for (const std::string& name : unbound_inputs_) {
      if (Blob* blob = other.Find(name)) CopyBlob(*blob, environment().blobs->Own(name));
    }
  }

  void Enter() {
    for (const Renamed& blob : renamed_) CopyBlob(*blob.outer, *blob.inner);
  }
  void Leave() {
    for (const Renamed& blob : renamed_) {
      if (blob.is_output) CopyBlob(*blob.inner, *blob.outer);
    }
  }

 private:
  struct Renamed {
    Blob* outer;
    Blob* inner;
    bool is_output;
  };

  InnerEnvironment inner_;
  std::vector<Renamed> renamed_;
  Names unbound_inputs_;
};

struct Do {
  static constexpr std::string_view kName = "Do";
  static constexpr std::string_view kDoc =
      "Runs a net whose blobs are its own, except those that are bound to the operator's.";
  Literal inner_blobs;
  Integers outer_blobs_idx;
  Literal saved_fwd_blobs;
  bool reuse_workspace = false;
  bool copy_external_blobs = false;
  std::shared_ptr<NamedBlobs> blobs;
  std::shared_ptr<DoFrame> frame;
  size_t scope_input = 0;
  LazyNet net;

  void Describe(Schema& op) {
    op.Inputs("inputs", kAnyType, "What the net reads, and then a scope from CreateScope.");
    op.Outputs("outputs", "What the net writes, and then the same scope.");
    op.Arg("net", net.def, "Required.");
    op.Arg("inner_blobs", inner_blobs, "The net's names for the operator's blobs.");
    op.Arg("outer_blobs_idx", outer_blobs_idx,
           "The position of each among the inputs and then the outputs, both without the scope.");
    op.Arg("reuse_workspace", reuse_workspace,
           "The net may read the blobs of the scope's last run.");
    op.Arg("saved_fwd_blobs", saved_fwd_blobs,
           "Marks a gradient that Caffe2 has made, which reads those blobs too.");
    op.Arg("copy_external_blobs", copy_external_blobs,
           "Marks the body of a loop. A gradient that Caffe2 has made for it is refused.");
  }

  std::vector<Binding> CheckedBindings(const BlobNames& names) const {
    const bool none = !inner_blobs || inner_blobs->shape().elements() == 0;
    Require(none || inner_blobs->dtype() == DType::kString, "inner_blobs must be strings");
    const auto inner = none ? std::span<const std::string>() : inner_blobs->values<std::string>();
    Require(inner.size() == outer_blobs_idx.size(),
            "inner_blobs has {} names, but outer_blobs_idx has {} positions", inner.size(),
            outer_blobs_idx.size());
    std::vector<Binding> bindings = BindingsOf(names, inner, outer_blobs_idx);
    Require(bindings.size() == inner.size(), "a position in outer_blobs_idx is out of range");
    return bindings;
  }

  void Run(const WorkspaceOpContext& context) {
    const BlobNames& names = context.names;
    if (!blobs) blobs = std::make_shared<NamedBlobs>(context);
    Environment& outer = blobs->Enter();
    if (!frame) {
      Require(net.def != nullptr, "needs the argument net");
      scope_input = std::ranges::find(names.inputs, names.outputs.back()) - names.inputs.begin();
      Require(scope_input < names.inputs.size(), "its last input and output must be one scope");
      frame = std::make_shared<DoFrame>(outer, *net.def, CheckedBindings(names));
    }
    DoScope scope = ObjectAt<DoScope>(context, scope_input);
    EnterScope(scope);
    frame->Enter();
    net.Run("net", context, frame->environment());
    frame->Leave();
    blobs->Leave();
    MutableObject<DoScope>(*context.outputs.back()) = scope;
  }

  void EnterScope(DoScope& scope) const {
    const std::shared_ptr<BlobTable> last = std::exchange(scope.last_run, {}).lock();
    if (saved_fwd_blobs) {
      Require(last != nullptr,
              "the scope no longer has the blobs that this gradient needs; take the forward net, "
              "and call AddGradientOperators again");
      --scope.runs;
      return frame->Inherit(*last);
    }
    if (reuse_workspace && last) frame->Inherit(*last);
    if (!reuse_workspace || scope.runs == 0) ++scope.runs;
    if (!copy_external_blobs) scope.last_run = frame->environment().blobs;
  }

  static void Gradient(Backward&) {}  // As for While.
};

}  // namespace

std::span<const OpEntry> BlockOps() { return kWorkspaceOps<While, Do, CreateScope, HasScope>; }

}  // namespace doppio::internal
