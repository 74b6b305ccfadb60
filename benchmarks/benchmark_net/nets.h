// Loading the nets, and changing them as the flags ask.
#pragma once

#include <random>

#include "doppio/benchmarks/benchmark_net/flags.h"
#include "doppio/compiler/onnx/model.h"
#include "doppio/workspace/workspace.h"

namespace doppio::benchmark_net {

// Applies --device, --engine, --algo and --allow_tf32.
void ApplyFlags(const Settings& settings, NetDef& net);
void Configure(const Settings& settings, Workspace& workspace);

void RunInitNet(const NetDef& init, Workspace& workspace);

// Loads --weights, if that is given.
void ApplyWeights(const Settings& settings, const NetDef& net, Workspace& workspace);

struct Nets {
  // From --init_net, or else from the net's own `init_net` argument. May be empty.
  NetDef init;
  NetDef main;
  // The rest of an ONNX model, whose net is `main`.
  std::optional<OnnxModel> onnx;
};

// Also checks that the flags suit this kind of net.
Nets LoadNets(const Settings& settings);

// The net's external_output and --output, or else the blobs that nothing reads afterwards.
std::vector<std::string> OutputsOf(const NetDef& net, const Settings& settings);

// Appends the backward pass, and feeds a random gradient for each float output.
void AddBackwardPass(NetDef& net, const Settings& settings, Workspace& workspace,
                     std::mt19937_64& random);

// Advice for an operator that failed, if it reads a blob that was most likely meant to be fed.
std::string InputAdvice(const NetDef& net, int op, const std::vector<std::string>& fed,
                        const Workspace& workspace);

}  // namespace doppio::benchmark_net
