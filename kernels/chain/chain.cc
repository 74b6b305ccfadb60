#include "doppio/kernels/chain/chain.h"

#include <array>
#include <cassert>

#include "doppio/runtime/tensor/memory.h"

namespace doppio::ops {
namespace {

void* Writable(Slot slot, const Buffers& io) {
  if (slot.area == Slot::Area::kOutput) return io.out<void>(slot.position);
  return (slot.area == Slot::Area::kPacked ? io.packed : io.scratch) + slot.position;
}

const void* Readable(Slot slot, const Buffers& io) {
  return slot.area == Slot::Area::kInput ? io.in<void>(slot.position) : Writable(slot, io);
}

}  // namespace

Slot Chain::Temporary(size_t bytes) {
  const Slot slot = {Slot::Area::kScratch, temporary_bytes_};
  temporary_bytes_ += internal::AlignUp(bytes);
  return slot;
}

Slot Chain::Packed(int input, size_t bytes, Kernel pack, std::string layout) {
  assert(!pack_);
  const Slot slot = {Slot::Area::kPacked, 0};
  pack_ = {std::move(pack), {In(input)}, {slot}};
  packing_ = {input, bytes, nullptr, std::move(layout)};
  return slot;
}

void Chain::Add(Kernel kernel, std::vector<Slot> inputs, std::vector<Slot> outputs) {
  assert(inputs.size() <= kMaxSlots && outputs.size() <= kMaxSlots);
  if (const auto& packing = kernel.packing) {
    assert(!pack_ && inputs[packing->input].area == Slot::Area::kInput);
    pack_ = {{"", packing->run, kernel.scratch_bytes}, inputs, {}};
    const auto input = static_cast<int>(inputs[packing->input].position);
    packing_ = {input, packing->bytes, nullptr, packing->layout, packing->input_count};
  }
  links_.push_back({std::move(kernel), std::move(inputs), std::move(outputs)});
}

// The links' own scratch follows the temporaries, and they all share it.
Kernel Chain::Finish(std::string name) const {
  const size_t offset = temporary_bytes_;
  Kernel kernel = {std::move(name), [links = links_, offset](const Buffers& io) {
                     for (const Link& link : links) link.Run(io, offset);
                   }};
  size_t link_bytes = 0;
  for (const Link& link : links_) {
    link_bytes = std::max(link_bytes, link.kernel.scratch_bytes);
    kernel.saved_flops += link.kernel.saved_flops;
    if (link.kernel.operand_type != DType::kUndefined)
      kernel.operand_type = link.kernel.operand_type;
    if (!link.kernel.gpu.explain) continue;
    assert(!kernel.gpu.explain);
    kernel.gpu.explain = link.kernel.gpu.explain;
  }
  if (pack_) {
    link_bytes = std::max(link_bytes, pack_->kernel.scratch_bytes);
    kernel.packing = packing_;
    kernel.packing->run = [link = *pack_, offset](const Buffers& io) { link.Run(io, offset); };
  }
  kernel.scratch_bytes = offset + link_bytes;
  return kernel;
}

void Chain::Link::Run(const Buffers& io, size_t scratch_offset) const {
  std::array<const void*, kMaxSlots> in;
  std::array<void*, kMaxSlots> out;
  for (size_t i = 0; i < inputs.size(); ++i) in[i] = Readable(inputs[i], io);
  for (size_t i = 0; i < outputs.size(); ++i) out[i] = Writable(outputs[i], io);
  kernel.run({std::span(in).first(inputs.size()), std::span(out).first(outputs.size()),
              io.scratch + scratch_offset, io.packed, io.random_key, nullptr, io.stream, io.stats});
}

Kernel Rewired(const Kernel& kernel, std::vector<Slot> inputs, std::vector<Slot> outputs) {
  Chain chain;
  chain.Add(kernel, std::move(inputs), std::move(outputs));
  return chain.Finish(kernel.name);
}

}  // namespace doppio::ops
