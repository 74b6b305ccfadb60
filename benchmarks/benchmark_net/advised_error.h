// An error with more to say.
#pragma once

#include <string>

#include "doppio/base/error.h"

namespace doppio::benchmark_net {

struct AdvisedError : Error {
  AdvisedError(const Error& error, std::string advice) : Error(error), advice(std::move(advice)) {}
  // Lines that follow the message. They are printed as they are, so names must be Printable.
  std::string advice;
};

}  // namespace doppio::benchmark_net
