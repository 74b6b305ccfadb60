// Internal: the devices that a NetDef names.
#pragma once

#include "doppio/proto/io.h"
#include "doppio/runtime/tensor/device.h"

namespace doppio::internal {

// Throws for a type of device that doppio does not have.
Device DeviceOf(const OperatorDef& op, const NetDef& net);

// Of the first operator that is on a GPU. The CPU if there is none.
Device FirstGpuOf(const NetDef& net);

void SetDevice(Device device, DeviceOption& option);

// Gives every operator this device, whatever it had; those of nested nets too.
void PlaceOn(Device device, NetDef& net);

}  // namespace doppio::internal
