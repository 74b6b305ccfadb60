// Turns a net into one that also computes gradients.
#pragma once

#include <vector>

#include "doppio/proto/doppio.pb.h"
#include "doppio/runtime/gradient/seed.h"

namespace doppio {

// Appends the backward pass to `net`:
//
//   AddGradientOperators(net, {"loss"});       // d loss / d everything
//   AddGradientOperators(net, {{"Y", "dY"}});  // starts from the blob dY, and never changes it
//
// The gradient of X is usually called X_grad, but only the returned map is sure. For a blob that
// is written several times, it gives the gradient of the earliest value that has one; but none if
// an in-place operator stops it.
//
// An operator may get a further output that saves work for its gradient, as Attention's Support.
//
// An If gives zeros to a blob that only the other branch reads. A blob that only one of its
// branches writes must keep its shape. The nets of a While or a Do get operators that save what the
// backward pass needs, so they may overwrite anything.
//
// Throws Error, and leaves `net` as it was, if an operator on the way has no gradient or needs a
// value that the net overwrites.
GradientMap AddGradientOperators(NetDef& net, const std::vector<GradientSeed>& seeds);

// The same, but an input of the net that is only looked up, as Gather and SparseLengthsSum do,
// gets the rows that were used in place of a gradient of its whole size.
Gradients AddSparseGradientOperators(NetDef& net, const std::vector<GradientSeed>& seeds);

}  // namespace doppio
