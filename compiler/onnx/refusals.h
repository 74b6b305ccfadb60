// Internal: what keeps a model from running, gathered so that one error can list it all.
#pragma once

#include <map>
#include <string>

namespace doppio::onnx {

class Refusals {
 public:
  void AddMissing(const std::string& type) { ++missing_[type]; }
  // `what` is an operator's type, or "an input". `name` says which.
  void Add(const std::string& what, const std::string& name, const std::string& reason);

  void ThrowIfAny() const;

 private:
  struct Group {
    std::string first;
    int count = 0;
  };

  std::map<std::string, int> missing_;
  std::map<std::pair<std::string, std::string>, Group> refused_;  // By what and reason.
};

}  // namespace doppio::onnx
