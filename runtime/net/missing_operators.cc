#include "doppio/runtime/net/missing_operators.h"

#include "doppio/base/safepoint.h"
#include "doppio/base/text.h"
#include "doppio/runtime/op/step_net.h"

namespace doppio::internal {
namespace {

void CountMissing(const NetDef& net, const Registry& registry, int depth,
                  std::map<std::string_view, int64_t>& counts) {
  Require(depth <= kMaxNesting, "nets are nested more than {} deep", kMaxNesting);
  for (const OperatorDef& op : net.op()) {
    if (!op.type().empty() && !registry.Has(op.type())) ++counts[op.type()];
    for (const Argument& arg : op.arg()) {
      if (arg.has_n() && arg.name() != kBackwardStepNet)
        CountMissing(arg.n(), registry, depth + 1, counts);
      for (const NetDef& inner : arg.nets()) CountMissing(inner, registry, depth + 1, counts);
    }
  }
}

}  // namespace

void RefuseMissingOperators(const std::vector<const NetDef*>& nets, const Registry& registry) {
  constexpr size_t kMaxSuggestions = 100;  // Each takes a search through all the names.
  const LibraryCall call;
  std::map<std::string_view, int64_t> counts;
  for (const NetDef* net : nets) CountMissing(*net, registry, 0, counts);
  if (counts.empty() || (counts.size() == 1 && counts.begin()->second == 1)) return;

  const std::vector<std::string_view> known = registry.Names();
  std::vector<std::string> items;
  items.reserve(counts.size());
  for (const auto& [type, count] : counts) {
    items.push_back(fmt::format("{} ({}{})", type, count,
                                items.size() < kMaxSuggestions ? Suggestion(type, known) : ""));
  }
  Fail("missing operators: {}", Join(items, ", "));
}

}  // namespace doppio::internal
