// The tape, on which the nets inside a While or a Do save values for the backward pass. It has a
// stack for each place that saves one, called a *slot*.
#include <deque>

#include "doppio/workspace/blob_values.h"
#include "doppio/workspace/registry.h"

namespace doppio::internal {
namespace {

struct Tape : Unsaved {
  static constexpr std::string_view kName = "Tape";

  struct Entry {
    LooseBlob value;
    std::optional<TensorSpec> zeros;  // In place of a value.
  };
  struct Stack {
    std::deque<Entry> entries;  // Those from `size` on only keep their memory for the next run.
    size_t size = 0;
  };
  using Stacks = std::map<int64_t, Stack>;

  std::shared_ptr<Stacks> stacks = std::make_shared<Stacks>();
};

struct CreateTape {
  static constexpr std::string_view kName = "CreateTape";
  static constexpr std::string_view kDoc =
      "Makes a tape, which holds the values that the gradient of a While or a Do needs.";

  static void Describe(Schema& op) { op.ObjectOutput<Tape>("tape", "An empty tape."); }

  static void Run(const WorkspaceOpContext& context) {
    for (auto& [slot, stack] : *MutableObject<Tape>(*context.outputs[0]).stacks) stack.size = 0;
  }
};

struct TapePush {
  static constexpr std::string_view kName = "TapePush";
  static constexpr std::string_view kDoc = "Saves a value on one of a tape's stacks.";
  int64_t slot = 0;
  bool shape_only = false;

  void Describe(Schema& op) {
    op.ObjectInput<Tape>("tape", "From CreateTape.");
    op.Input("X", kAnyType, "Any value.");
    op.Arg("slot", slot, "Which stack.");
    op.Arg("shape_only", shape_only, "Saves zeros like X, or one zero if X has no value.");
  }

  void Run(const WorkspaceOpContext& context) const {
    Tape::Stack& stack = (*ObjectAt<Tape>(context, 0).stacks)[slot];
    const TensorSpec& spec = context.inputs[1]->tensor().spec();
    Require(spec.object_type != &kObjectType<Tape>, "a tape cannot hold a tape");
    if (stack.size == stack.entries.size()) {
      // Small values would escape the memory limit, in a loop that never ends.
      RequireWithinMemoryCap((stack.size + 1) * sizeof(Tape::Entry));
      stack.entries.emplace_back();
    }
    Tape::Entry& entry = stack.entries[stack.size];
    entry.zeros.reset();
    if (shape_only && !spec.cpu_only()) {
      entry.zeros = spec.dtype == DType::kUndefined ? TensorSpec(DType::kFloat32, {}) : spec;
    } else {
      CopyBlob(*context.inputs[1], entry.value);
    }
    ++stack.size;
  }
};

struct TapePop {
  static constexpr std::string_view kName = "TapePop";
  static constexpr std::string_view kDoc = "Takes the latest value from one of a tape's stacks.";
  int64_t slot = 0;

  void Describe(Schema& op) {
    op.ObjectInput<Tape>("tape", "From CreateTape.");
    op.Output("Y", "The value.");
    op.Arg("slot", slot, "Which stack.");
  }

  void Run(const WorkspaceOpContext& context) const {
    const Tape tape = ObjectAt<Tape>(context, 0);  // The output may overwrite the blob.
    Tape::Stack& stack = (*tape.stacks)[slot];
    Require(stack.size > 0, "the tape is empty; run the forward pass before each backward pass");
    Tape::Entry& entry = stack.entries[--stack.size];
    Blob& output = *context.outputs[0];
    if (!entry.zeros) return CopyBlob(entry.value, output);
    std::fill_n(static_cast<std::byte*>(output.Resized(*entry.zeros, {})), entry.zeros->bytes(),
                std::byte{0});
    output.CountWrite();
  }
};

}  // namespace

std::span<const OpEntry> TapeOps() { return kWorkspaceOps<CreateTape, TapePush, TapePop>; }

}  // namespace doppio::internal
