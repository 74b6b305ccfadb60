// Internal: which files a net may name.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace doppio::internal {

struct FilePolicy {
  enum class Use : bool { kRead, kWrite };

  std::string root = ".";
  // Whether `absolute_path: 1` may lead anywhere.
  bool anywhere = false;
  // If not, the files outside the root that it may lead to, and what to tell the user of others.
  std::function<bool(const std::string& file, Use use)> allows_outside;
  std::string_view remedy = "only the application can allow that";
  bool writable = true;

  // The file that a net means by `path`, which is under the root unless `as_given`. Links are
  // followed. Throws if the policy does not allow it.
  std::string Resolve(const std::string& path, bool as_given, Use use) const;
};

// Whether `file` is `place` or lies under it, once links are followed. False if they cannot be.
bool IsWithin(const std::string& file, const std::string& place);

}  // namespace doppio::internal
