// Internal: the walk over a net that makes its backward pass. backward_pass.cc has the plain
// operators, nested_passes.cc those that hold nets, and tape.cc what those nets save.
#pragma once

#include "doppio/base/name_map.h"
#include "doppio/base/text.h"
#include "doppio/runtime/gradient/differentiate.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/op/parsed_op.h"

namespace doppio::internal {

// Hands out names that nothing else in the net has.
class NameMaker {
 public:
  explicit NameMaker(const NetDef& net) {
    taken_.insert(net.external_input().begin(), net.external_input().end());
    for (const std::string& name : AllBlobs(net)) Take(name);
  }

  void RequireTaken(const std::string& name) const {
    if (taken_.contains(name)) return;
    const std::vector<std::string_view> known(taken_.begin(), taken_.end());
    Fail("cannot differentiate '{}': the net has no such blob{}", name, Suggestion(name, known));
  }

  void Take(const std::string& name) { taken_.insert(name); }

  // `name` if it is free, or else Numbered(name).
  std::string Fresh(const std::string& name) {
    return taken_.insert(name).second ? name : Numbered(name);
  }

  std::string Numbered(const std::string& stem) {
    while (true) {
      std::string name = fmt::format("{}_{}", stem, next_number_[stem]++);
      if (taken_.insert(name).second) return name;
    }
  }

  // Of a tape.
  int64_t NewSlot() { return next_slot_++; }

  // Each loop is differentiated several times, so nested ones could take for ever.
  void CountNestedPass() {
    constexpr int kMaxPasses = 100'000;
    Require(++nested_passes_ <= kMaxPasses, "its loops are nested too deeply to differentiate");
  }

 private:
  int64_t next_slot_ = 0;
  int nested_passes_ = 0;
  NameSet<> taken_;
  NameMap<int> next_number_;
};

// The forward operators after which a blob has lost its values and perhaps its shape.
struct Overwrite {
  struct Writer {
    int index;
    const OperatorDef* def;
  };
  std::optional<Writer> values;
  std::optional<Writer> shape;
};

void RequireNotOverwritten(const std::string& blob, const Overwrite& overwrite, bool shape_only);

// Walks the net backwards. A blob that is written several times has as many versions; since the
// walk leaves a version for good at the operator that wrote it, a name is enough to tell them
// apart.
//
// A nested net has a pass of its own. Inside a While or a Do that pass has a *tape*: a value that
// will be gone when a gradient needs it is pushed in the forward net, and popped in the backward
// one.
class BackwardPass {
 public:
  // The gradient of X is called X + `suffix`, if that is free.
  BackwardPass(const NetDef& net, const Registry& registry, const HelperOperators& helpers,
               NameMaker& names, std::string suffix)
      : net_(net),
        registry_(registry),
        helpers_(helpers),
        names_(names),
        suffix_(std::move(suffix)) {
    for (const OperatorDef& op : net.op()) {
      for (const std::string& input : op.input()) placed_by_.try_emplace(input, &op);
      for (const std::string& output : op.output()) placed_by_[output] = &op;
    }
  }

  void Seed(std::span<const GradientSeed> seeds);
  void VisitAll();

  // `net` is the forward net, or a copy. Gives its operators the outputs that their gradients need.
  void AddFurtherOutputs(NetDef& net) const;

  // Totals the gradients of the net's inputs, and appends the backward pass to `net`.
  Gradients Finish(NetDef& net, bool sparse);

 private:
  // The operator that is being differentiated.
  struct ForwardOp {
    int index;
    const OperatorDef& def;
    const ParsedOp& op;
    BlobNames nested;
    Names outputs;  // Its own, and then the others that its nets write.
    std::vector<const Overwrite*> input_overwrites;  // By this operator or a later one.
    std::vector<Overwrite> output_overwrites;        // By a later one.
    std::vector<std::optional<std::string>> output_gradients;
    std::map<int, std::string> temporaries;
    bool may_run_in_place = false;
  };

  void Visit(int index);

  // What will take the forward operator's place.
  OperatorDef& Extended(const ForwardOp& forward);
  void AddFurtherOutput(const std::string& suffix, ForwardOp& forward);
  void EmitRecipe(const GradientRecipe& recipe, ForwardOp& forward);

  // Gives `def` the backward pass of each of these nets of the forward operator.
  void AddBackwardNets(const Names& arguments, const ForwardOp& forward, OperatorDef& def);

  // The backward pass of a Do needs no Do, since it takes the net's own blobs from the tape.
  void DifferentiateDo(const ForwardOp& forward);

  // With I, C and L for its nets, a While runs I C (L C)*. So its backward pass is (C' L')* C' I',
  // which is another While and then I'. I pushes false and L pushes true, which tells that While
  // when to stop. Each blob that has a gradient at any time carries it in one blob throughout.
  void DifferentiateWhile(ForwardOp& forward);

  // Names the blob that carries each gradient through a loop, and gives it its value at the end.
  void StartCarrying(const ForwardOp& forward, NameMap<std::string>& carried);

  // The gradients of the operator's outputs, by blob.
  static NameMap<std::string> SeedsOf(const ForwardOp& forward);

  // The gradient of a blob's earlier value takes the place of its later one's, and so its name.
  std::optional<std::string> Reusable(const NameMap<std::string>& seeds,
                                      const std::string& blob) const;
  static Overwrite OverwriteBy(const ForwardOp& forward);

  // The outermost While or Do makes the tape for all inside it.
  std::string TapeFor(const ForwardOp& forward);

  // Walks the net of one of the operator's arguments.
  BackwardPass NestedPass(const ForwardOp& forward, const std::string& argument,
                          const NameMap<Overwrite>& overwrites, const NameMap<std::string>& seeds,
                          const std::string& tape);

  // Gives the forward operator the net that `pass` needs, and returns the backward net.
  NetDef EndNestedPass(const ForwardOp& forward, const std::string& argument, BackwardPass& pass);

  // The operators keep the device that their net or the forward operator gave them.
  void EmitInline(NetDef net, const ForwardOp& forward);

  // The next eight are for the pass of a nested net, once it has walked it.
  bool Reaches(const std::string& blob) const;
  bool ChangesNet() const { return !inserted_.empty() || !extended_.empty(); }

  // Writes the gradient of each of these blobs to its target, or zeros if it has none.
  void WriteTotals(const NameMap<std::string>& targets);

  // Returns a blob with the value that `blob` had before the operator at `position`, or with
  // `shape_only` zeros like it.
  std::string FromTape(int position, const std::string& blob, bool shape_only);
  void InsertPush(int position, const std::string& blob, int64_t slot, bool shape_only);
  void EmitPop(const std::string& blob, int64_t slot);
  OperatorDef Flag(bool value) const;

  // At the end of the forward net.
  void PushFlag(const std::string& blob, bool value, int64_t slot);

  // At its start.
  void CreateTape();

  std::string NameOf(GradientBlob blob, ForwardOp& forward);
  std::string OutputGradient(int index, ForwardOp& forward);

  // Names a blob that an emitted operator is about to write a share of a gradient to.
  std::string NewContribution(const std::string& blob, const std::optional<std::string>& reused);

  // An operator that ran in place is differentiated in place, unless others need that gradient.
  std::optional<std::string> GradientToOverwrite(int input, const ForwardOp& forward) const;

  // A blob with the value that `name`, which stands for `blob`, had for the forward operator.
  std::string Intact(GradientBlob blob, const std::string& name, bool shape_only,
                     const ForwardOp& forward);

  // Likewise for the value before the operator at `position`.
  std::string ValueAt(int position, const std::string& blob, const Overwrite& overwrite,
                      bool shape_only);
  void AddSharedContribution(const std::string& gradient, const std::string& blob);

  // Ends the current version of `blob`, and returns the name of its gradient if it has one.
  std::optional<std::string> Total(const std::string& blob);

  // For an input of the net whose gradient has only slices.
  void JoinSlices(const std::string& blob);

  // It makes a gradient of `blob`, so it runs on that blob's device.
  void EmitHelper(OperatorDef def, const std::string& blob, const std::vector<std::string>& inputs,
                  const std::vector<std::string>& outputs);

  const NetDef& net_;
  const Registry& registry_;
  const HelperOperators& helpers_;
  NameMaker& names_;
  const std::string suffix_;
  // The operator that last writes each blob, or else the first that reads it.
  NameMap<const OperatorDef*, std::string_view> placed_by_;
  // The shares, not yet summed, of the gradient of each blob's current version.
  std::map<std::string, std::vector<std::string>> contributions_;
  std::map<std::string, std::vector<GradientSlice>> slices_;
  NameMap<std::string> slice_shapes_;  // A blob that is shaped like each of those.
  // Gradients that belong to the caller or to several blobs, and so must not be written to.
  NameSet<> shared_;
  NameMap<Overwrite> overwrites_;
  // A branch overwrites a blob, and the zero gradient of its earlier value gets the later shape. If
  // the two differ, reshaping the inputs' gradients turns a wrong shape into an error.
  bool assumes_shapes_ = false;
  // Forward operators with further outputs, by position. The net changes only if all goes well.
  std::map<int, OperatorDef> extended_;
  std::string tape_;  // Empty if there is none.
  // Operators to put into the forward net, before the one at each position.
  std::map<int, std::vector<OperatorDef>> inserted_;
  std::vector<OperatorDef> emitted_;
  Gradients gradients_;
};

}  // namespace doppio::internal
