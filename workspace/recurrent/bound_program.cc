#include "doppio/workspace/recurrent/bound_program.h"

namespace doppio::internal {

BoundProgram::BoundProgram(StepProgram program, const WorkspaceOpContext& context,
                           StepValuesByName& values)
    : runner(std::move(program), context, values), buffers(runner.program().buffers.size()) {
  for (const std::string& name :
       std::span(runner.program().buffers).subspan(runner.program().states))
    sequences.push_back(&OuterBlob(context, name));
}

void BoundProgram::Lend(const WorkspaceOpContext& context, const RecurrentRecord& record) {
  const StepProgram& program = runner.program();
  for (size_t i = 0; i < program.buffers.size(); ++i) {
    const Tensor& buffer =
        i < program.states ? record.states[i] : OnTheHost(context, *sequences[i - program.states]);
    buffers[i] = Borrowed(buffer.spec(), buffer.data());
  }
  for (const StepLink& link : program.links) {
    const bool is_gradient = link.buffer >= program.buffers.size();
    if (is_gradient && link.shaped_like.empty()) continue;  // A read link covers the same rows.
    const size_t buffer = link.buffer - (is_gradient ? program.buffers.size() : 0);
    const InputSpec rows = {buffers[buffer].spec(), program.buffers[buffer]};
    Require(!rows.cpu_only() && rows.shape.rank() > 0, "{} has no rows of numbers to link", rows);
    const int64_t needed = record.steps - 1 + link.offset + link.window;
    Require(link.use == StepLink::kWritten ? needed == rows.shape[0] : needed <= rows.shape[0],
            "over {} steps the link '{}' reaches row {} of {}", record.steps, link.value,
            needed - 1, rows);
  }
}

}  // namespace doppio::internal
