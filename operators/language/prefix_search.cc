#include "doppio/operators/language/prefix_search.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "doppio/runtime/tensor/memory.h"
#include "doppio/runtime/tensor/shape.h"

namespace doppio::ops {

size_t PrefixSearch::ScratchBytes(const Sizes& sizes) {
  const auto [steps, classes, width] = sizes;
  // A Shape refuses a product that overflows.
  return internal::AlignUp(Shape{steps + 1, width, sizeof(Prefix)}.elements() +
                           Shape{2, width, classes, sizeof(Mass)}.elements() +
                           Shape{width, classes + 1, sizeof(Candidate)}.elements());
}

PrefixSearch::PrefixSearch(const Sizes& sizes, float threshold, std::byte* scratch)
    : sizes_(sizes),
      threshold_(threshold),
      prefixes_(reinterpret_cast<Prefix*>(scratch)),
      results_(reinterpret_cast<Mass*>(prefixes_ + (sizes.steps + 1) * sizes.width)),
      beam_(reinterpret_cast<Candidate*>(results_ + 2 * sizes.width * sizes.classes)),
      candidates_(beam_ + sizes.width) {
  prefixes_[0] = {.step = {0, kNone}};
  beam_[0] = {0, 0, {.blank = 1}};
}

void PrefixSearch::Advance(const float* probabilities, int64_t width) {
  const Frame frame = {probabilities, std::any_of(probabilities, probabilities + sizes_.classes,
                                                  [&](float p) { return p > threshold_; })};
  const double best = beam_[0].mass.total();
  const double unit = std::isnormal(best) ? std::abs(best) : 1;
  scale_ *= unit;
  const auto probability = [&](int32_t label) { return probabilities[label] / unit; };

  // A blank leaves a prefix as it is, and so does a repeat of its last label.
  const auto repeats = [&](int32_t last) { return last != 0 && Keeps(frame, last); };
  for (int64_t slot = 0; slot < size_; ++slot) {
    const Mass mass = beam_[slot].mass;
    const int32_t last = prefixes_[beam_[slot].prefix].label;
    *Results(step_, slot) = {Keeps(frame, 0) ? probability(0) * mass.total() : 0,
                             repeats(last) ? probability(last) * mass.label : 0};
  }
  Candidate* end = candidates_;
  for (int32_t label = 1; label < sizes_.classes; ++label) {
    if (!Keeps(frame, label)) continue;
    for (int64_t slot = 0; slot < size_; ++slot) {
      const int64_t prefix = beam_[slot].prefix;
      const Mass mass = beam_[slot].mass;
      // The same label twice needs a blank in between.
      const double gain =
          probability(label) * (label == prefixes_[prefix].label ? mass.blank : mass.total());
      const int64_t child = FindChild(prefix, label);
      if (const int64_t child_slot = SlotAt(child, step_); child_slot != kNone) {
        Results(step_, child_slot)->label += gain;
        continue;
      }
      const Mass dropped = DroppedMass(prefix, label, child);
      const Mass extended = {probability(0) * dropped.total(),
                             gain + probability(label) * dropped.label};
      Results(step_, slot)[label] = extended;
      *end++ = {prefix, label, extended};
    }
  }
  for (int64_t slot = 0; slot < size_; ++slot) {
    if (Keeps(frame, 0) || repeats(prefixes_[beam_[slot].prefix].label))
      *end++ = {beam_[slot].prefix, 0, *Results(step_, slot)};
  }
  previous_ = frame;
  ++step_;
  KeepBest(end, width);
}

int32_t PrefixSearch::WriteLabels(int64_t slot, int32_t* labels) const {
  const Prefix& whole = prefixes_[beam_[slot].prefix];
  for (const Prefix* at = &whole; at->length > 0; at = &prefixes_[at->parent])
    labels[at->length - 1] = at->label;
  return whole.length;
}

int64_t PrefixSearch::SlotAt(int64_t prefix, int64_t step) const {
  if (prefix == kNone || step < 0 || prefixes_[prefix].step[step % 2] != step) return kNone;
  return prefixes_[prefix].slot[step % 2];
}

int64_t PrefixSearch::FindChild(int64_t prefix, int32_t label) const {
  int64_t child = prefixes_[prefix].first_child;
  while (child != kNone && prefixes_[child].label != label) child = prefixes_[child].next_sibling;
  return child;
}

int64_t PrefixSearch::FindOrAddChild(int64_t prefix, int32_t label) {
  if (const int64_t child = FindChild(prefix, label); child != kNone) return child;
  Prefix& parent = prefixes_[prefix];
  prefixes_[prefix_count_] = {prefix, kNone, parent.first_child, label, parent.length + 1};
  return parent.first_child = prefix_count_++;
}

// What the last step computed for an extension that did not get into the beam.
PrefixSearch::Mass PrefixSearch::DroppedMass(int64_t prefix, int32_t label, int64_t child) const {
  const int64_t last = step_ - 1;
  if (const int64_t slot = SlotAt(child, last); slot != kNone) return *Results(last, slot);
  const int64_t slot = SlotAt(prefix, last);
  return slot != kNone && Keeps(previous_, label) ? Results(last, slot)[label] : Mass();
}

void PrefixSearch::KeepBest(Candidate* end, int64_t width) {
  const auto rank = [](const Candidate& candidate) {
    const double total = candidate.mass.total();
    return std::tuple(std::isnan(total) ? HUGE_VAL : -total, candidate.prefix, candidate.label);
  };
  size_ = std::min(width, end - candidates_);
  std::ranges::partial_sort(candidates_, candidates_ + size_, end, {}, rank);
  for (int64_t slot = 0; slot < size_; ++slot) {
    const auto [parent, label, mass] = candidates_[slot];
    const int64_t prefix = label == 0 ? parent : FindOrAddChild(parent, label);
    prefixes_[prefix].step[step_ % 2] = step_;
    prefixes_[prefix].slot[step_ % 2] = slot;
    beam_[slot] = {prefix, 0, mass};
  }
}

}  // namespace doppio::ops
