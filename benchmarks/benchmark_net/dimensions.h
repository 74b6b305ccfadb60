// Sizes for the free dimensions of an ONNX model's inputs. docs/benchmark-net.md has the rules.
#pragma once

#include <map>

#include "doppio/compiler/onnx/model.h"
#include "doppio/runtime/profile/profile.h"
#include "doppio/workspace/workspace.h"

namespace doppio::benchmark_net {

// Whether `name` has one of the words in it, in either case. The words are in lower case.
bool Mentions(std::string name, std::initializer_list<std::string_view> words);

class FreeDimensions {
 public:
  // Guesses a size for each. One that has no name is called after its place, as in "image:0".
  explicit FreeDimensions(std::vector<ValueInfo> inputs);

  // Throws for an unknown name.
  void Set(const std::string& name, int64_t size);

  // Sets the dimensions of an input that is given in full, unless they have been set.
  void SetLike(const std::string& input, const TensorSpec& spec);

  // Changes the guesses if the net does not take them. `weights` holds its weights.
  void Fit(const NetDef& net, const Workspace& weights);

  // Of every input, by its name.
  std::map<std::string, TensorSpec> Specs() const;

  // The size of the first dimension that counts tokens or samples, or else 1.
  int64_t Length() const;

  std::vector<Profile::Dimension> Sizes() const;

 private:
  enum class Role : uint8_t { kBatch, kChannels, kSide, kLength, kNewTokens, kPastTokens };

  struct Dimension {
    std::string name;
    Role role;
    int64_t size;
    // How it follows from other dimensions, as in "past + 1". Empty if it does not.
    std::string formula;
    bool is_set = false;
  };

  static Role RoleOf(const ValueInfo& input, size_t axis, bool has_past);

  void Add(const std::string& name, Role role);
  void AddFormula(const ValueInfo& input, size_t axis, Role role);
  Dimension* Find(const std::string& name);
  const Dimension* FirstWith(Role role) const;
  int64_t SizeOf(const std::string& name) const;
  int OperatorsPassed(const NetDef& net, const Workspace& weights) const;

  std::vector<ValueInfo> inputs_;
  std::map<std::string, TensorSpec> given_;
  std::vector<Dimension> dimensions_;
};

}  // namespace doppio::benchmark_net
