// What an operator's Gradient works on: it says which operators compute the gradients of its
// inputs. Naming the blobs and summing contributions is the runtime's business.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace doppio {

// A blob, as a gradient rule refers to it.
struct GradientBlob {
  enum class Kind : uint8_t { kInput, kOutput, kOutputGradient, kInputGradient, kTemporary };
  Kind kind;
  int index;

  bool operator==(const GradientBlob&) const = default;
};

namespace internal {

struct GradientRecipe {
  struct Op {
    std::string type;
    std::vector<GradientBlob> inputs;
    std::vector<GradientBlob> outputs;
    std::vector<std::pair<std::string, int64_t>> args;
    std::vector<std::string> branches;
  };
  struct PassOn {
    int output;
    int input;
  };
  struct Slice {
    int input;
    GradientBlob indices;
    GradientBlob values;
  };
  std::vector<Op> ops;
  std::vector<Slice> slices;
  std::vector<PassOn> passed_on;
  // What ends its name, if the forward operator is to get one more output.
  std::string further_output;
};

}  // namespace internal

class Backward {
 public:
  Backward(internal::GradientRecipe& recipe, int input_count, std::vector<bool> reached)
      : recipe_(recipe), input_count_(input_count), reached_(std::move(reached)) {}

  int input_count() const { return input_count_; }
  int output_count() const { return static_cast<int>(reached_.size()); }

  // Whether anything differentiated depends on this output. At least one output is so.
  bool HasGradOut(int index) const { return reached_.at(index); }

  static GradientBlob In(int index) { return {GradientBlob::Kind::kInput, index}; }
  static GradientBlob Out(int index) { return {GradientBlob::Kind::kOutput, index}; }
  // Zeros, for an output that nothing differentiated depends on.
  static GradientBlob GradOut(int index) { return {GradientBlob::Kind::kOutputGradient, index}; }
  // To be written, and not read; what several operators write is summed. An input whose GradIn is
  // not written has no gradient.
  static GradientBlob GradIn(int index) { return {GradientBlob::Kind::kInputGradient, index}; }
  // For a value between two emitted operators.
  static GradientBlob Temporary(int index) { return {GradientBlob::Kind::kTemporary, index}; }

  // An optional output that saves work for the backward pass. If the net names only those before
  // it, the forward operator gets it too, as a blob whose name ends in `suffix`.
  GradientBlob SavedOut(int index, std::string_view suffix) {
    if (index == output_count()) recipe_.further_output = suffix;
    return Out(index);
  }

  // Adds an operator. It inherits the forward operator's arguments, and `args` overrides them.
  void Emit(std::string_view type, std::vector<GradientBlob> inputs,
            std::vector<GradientBlob> outputs,
            std::vector<std::pair<std::string, int64_t>> args = {}) {
    recipe_.ops.push_back(
        {std::string(type), std::move(inputs), std::move(outputs), std::move(args)});
  }

  // Internal: for an operator that holds nets. Emits one with the same arguments, where each net
  // that `branches` names is replaced by its backward pass. That computes the gradients of what the
  // net reads from those of what it writes. All of them write the same blobs, with zeros where the
  // net has no effect, so the emitted operator may run any one. An absent net counts as empty.
  void EmitWithBackwardNets(std::string_view type, std::vector<GradientBlob> inputs,
                            std::vector<std::string> branches) {
    recipe_.ops.push_back({std::string(type), std::move(inputs), {}, {}, std::move(branches)});
  }

  // The input's gradient is the output's, with nothing to compute.
  void PassOn(int output, int input) { recipe_.passed_on.push_back({output, input}); }

  // The input's gradient is zero but for the rows at `indices`, to which `values` are added.
  void Slice(int input, GradientBlob indices, GradientBlob values) {
    recipe_.slices.push_back({input, indices, values});
  }

 private:
  internal::GradientRecipe& recipe_;
  int input_count_;
  std::vector<bool> reached_;
};

}  // namespace doppio
