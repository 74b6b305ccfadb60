// The beam search for CTC of Hannun et al., "First-Pass Large Vocabulary Continuous Speech
// Recognition using Bi-Directional Recurrent DNNs", without a language model.
//
// A *prefix* is a list of labels. Many paths through the steps give the same prefix, and their
// probabilities add up. Each step extends the prefixes of the *beam*, and keeps the best results.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace doppio::ops {

class PrefixSearch {
 public:
  struct Sizes {
    int64_t steps;
    int64_t classes;
    int64_t width;  // The most prefixes that a step keeps.
  };
  static size_t ScratchBytes(const Sizes& sizes);

  // Starts with the empty prefix.
  PrefixSearch(const Sizes& sizes, float threshold, std::byte* scratch);

  // Reads one step's probabilities, which must outlive the next call, and keeps `width` prefixes.
  void Advance(const float* probabilities, int64_t width);

  // The beam, from the best prefix down.
  int64_t size() const { return size_; }
  double Probability(int64_t slot) const { return beam_[slot].mass.total() * scale_; }
  // Returns how many it has written.
  int32_t WriteLabels(int64_t slot, int32_t* labels) const;

 private:
  static constexpr int64_t kNone = -1;

  // The probability of the paths that end in a blank, and of those that end in a label.
  struct Mass {
    double blank = 0;
    double label = 0;
    double total() const { return blank + label; }
  };

  // A node of the tree of all prefixes that have been in the beam.
  struct Prefix {
    int64_t parent = kNone;
    int64_t first_child = kNone;
    int64_t next_sibling = kNone;
    int32_t label = 0;
    int32_t length = 0;
    // When it was last in the beam, and where, for even steps and for odd ones.
    std::array<int64_t, 2> step = {kNone, kNone};
    std::array<int64_t, 2> slot = {};
  };

  // A prefix with one more label, or the prefix itself if `label` is 0.
  struct Candidate {
    int64_t prefix;
    int32_t label;
    Mass mass;
  };

  struct Frame {
    const float* probabilities = nullptr;
    bool pruned = false;
  };

  bool Keeps(const Frame& frame, int32_t label) const {
    return !frame.pruned || frame.probabilities[label] > threshold_;
  }
  int64_t SlotAt(int64_t prefix, int64_t step) const;
  // What a step computed for a slot of its beam: for the prefix itself, and then for each label.
  Mass* Results(int64_t step, int64_t slot) const {
    return results_ + ((step % 2) * sizes_.width + slot) * sizes_.classes;
  }
  int64_t FindChild(int64_t prefix, int32_t label) const;
  int64_t FindOrAddChild(int64_t prefix, int32_t label);
  Mass DroppedMass(int64_t prefix, int32_t label, int64_t child) const;
  void KeepBest(Candidate* end, int64_t width);

  Sizes sizes_;
  float threshold_;
  Prefix* prefixes_;
  Mass* results_;
  Candidate* beam_;
  Candidate* candidates_;
  int64_t prefix_count_ = 1;
  int64_t size_ = 1;
  int64_t step_ = 0;
  Frame previous_;
  // Masses are stored divided by this, so that those of a long sequence do not underflow.
  double scale_ = 1;
};

}  // namespace doppio::ops
