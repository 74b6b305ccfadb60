#include <filesystem>

#include "doppio/base/error.h"
#include "doppio/base/file_policy.h"
#include "doppio/base/files.h"
#include "doppio/base/text.h"

namespace doppio::internal {

namespace fs = std::filesystem;

namespace {

fs::path Followed(const fs::path& path) {
  std::error_code error;
  const fs::path followed = fs::weakly_canonical(fs::absolute(FollowLinks(path.string())), error);
  Require(!error, "cannot follow {}: {}", path.string(), error.message());
  return followed;
}

}  // namespace

std::string FilePolicy::Resolve(const std::string& path, bool as_given, Use use) const {
  Require(!path.empty() && path.find('\0') == std::string::npos, "'{}' is no path",
          Printable(path));
  Require(writable || use == Use::kRead, "a Predictor's nets write no files, so not {}", path);
  if (as_given && anywhere) return path;
  const fs::path folder = Followed(root);
  const fs::path file =
      Followed(as_given ? fs::path(path) : folder / fs::path(path).relative_path());
  const fs::path inside = file.lexically_relative(folder);
  Require(!inside.empty() && *inside.begin() != "..", "{} is outside the root folder {}; {}", path,
          folder.string(),
          anywhere ? "set absolute_path: 1 to allow it" : "only the application can allow that");
  return file.string();
}

}  // namespace doppio::internal
