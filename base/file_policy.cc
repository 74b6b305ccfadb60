#include "doppio/base/file_policy.h"

#include <filesystem>

#include "doppio/base/error.h"
#include "doppio/base/files.h"
#include "doppio/base/text.h"

namespace doppio::internal {

namespace fs = std::filesystem;

namespace {

// One pass is not enough: it makes "link/file" of "missing/../link/file", and leaves that link.
fs::path RealPath(const fs::path& path) {
  constexpr int kMaxPasses = 40;
  fs::path current = path;
  for (int pass = 0; pass < kMaxPasses; ++pass) {
    std::error_code error;
    fs::path next = fs::weakly_canonical(fs::absolute(FollowLinks(current.string())), error);
    Require(!error, "cannot follow {}: {}", path.string(), error.message());
    if (next == current) return next;
    current = std::move(next);
  }
  Fail("cannot follow {}: its links form a loop", path.string());
}

bool IsUnder(const fs::path& file, const fs::path& folder) {
  const fs::path inside = file.lexically_relative(folder);
  return !inside.empty() && *inside.begin() != "..";
}

}  // namespace

bool IsWithin(const std::string& file, const std::string& place) try {
  return file == place || IsUnder(RealPath(file), RealPath(place));
} catch (const Error&) {
  return false;
}

std::string FilePolicy::Resolve(const std::string& path, bool as_given, Use use) const {
  Require(!path.empty() && path.find('\0') == std::string::npos,
          "the path '{}' must not be empty or hold a NUL character", Printable(path));
  Require(writable || use == Use::kRead, "a Predictor's nets write no files, so not {}", path);
  if (as_given && (anywhere || (allows_outside && allows_outside(path, use)))) return path;
  const fs::path folder = RealPath(root);
  const fs::path file =
      RealPath(as_given ? fs::path(path) : folder / fs::path(path).relative_path());
  if (IsUnder(file, folder)) return file.string();
  const bool could_leave = anywhere || (allows_outside && allows_outside(file.string(), use));
  Fail("{} is outside the root folder {}; {}", path, folder.string(),
       could_leave ? "set absolute_path: 1 to allow it" : remedy);
}

}  // namespace doppio::internal
