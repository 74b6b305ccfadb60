// Internal: which files a net may name.
#pragma once

#include <string>

namespace doppio::internal {

struct FilePolicy {
  enum class Use : bool { kRead, kWrite };

  std::string root = ".";
  // Whether `absolute_path: 1` may lead out of the root.
  bool anywhere = false;
  bool writable = true;

  // The file that a net means by `path`, which is under the root unless `as_given`. Links are
  // followed. Throws if the policy does not allow it.
  std::string Resolve(const std::string& path, bool as_given, Use use) const;
};

}  // namespace doppio::internal
