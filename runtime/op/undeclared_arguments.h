// Internal: the arguments that Caffe2 reads, or that its builders pass, but that no operator here
// declares.
#pragma once

#include <string_view>

namespace doppio {
class Argument;
}

namespace doppio::internal {

// True if `arg` is one of them and cannot change the result of an operator of this type. Throws if
// it would, and returns false for any other name.
bool AcceptUndeclared(std::string_view type, const Argument& arg);

}  // namespace doppio::internal
