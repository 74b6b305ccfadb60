// Short ways to write nets and to expect errors.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "doppio/base/log.h"
#include "doppio/tests/support/device.h"
#include "doppio/workspace/workspace.h"

namespace doppio::test {

// Op("Conv X,W -> Y kernel=3 pads=[1,0,1,0] order=NHWC alpha=0.5")
OperatorDef Op(const std::string& line);

// Named "net".
NetDef Net(const std::vector<std::string>& lines);

// "[1,2]", as Op reads it.
std::string List(const std::vector<int64_t>& values);

inline Tensor Floats(const Shape& shape, const std::vector<float>& values) {
  return Tensor::Of<float>(shape, values);
}

inline Tensor Zeros(const Shape& shape) { return {DType::kFloat32, shape}; }

// `action` must throw an Error that mentions every one of `words`.
testing::AssertionResult Throws(const std::function<void()>& action,
                                const std::vector<std::string>& words);

// Collects the library's warnings while it lives.
class Warnings {
 public:
  Warnings() : previous_(SetWarningSink([this](std::string_view m) { all.emplace_back(m); })) {}
  Warnings(const Warnings&) = delete;
  Warnings& operator=(const Warnings&) = delete;
  ~Warnings() { SetWarningSink(previous_); }

  std::vector<std::string> all;

 private:
  WarningSink previous_;
};

}  // namespace doppio::test

namespace doppio {
void PrintTo(const Tensor& tensor, std::ostream* out);
inline void PrintTo(const Shape& shape, std::ostream* out) { *out << ToString(shape); }
}  // namespace doppio
