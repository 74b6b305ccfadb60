#include "doppio/benchmarks/benchmark_net/child_process.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "doppio/benchmarks/benchmark_net/advised_error.h"

namespace doppio::benchmark_net {
namespace {

// A reply starts with one of these. An error is its message, a NUL and its advice.
constexpr char kResultReply = 'r';
constexpr char kErrorReply = 'e';

std::string ReplyOf(const std::function<std::string()>& work) try {
  return kResultReply + work();
} catch (const AdvisedError& error) {
  return fmt::format("{}{}{}{}", kErrorReply, error.what(), '\0', error.advice);
} catch (const std::bad_alloc&) {
  return fmt::format("{}out of memory{}", kErrorReply, '\0');
} catch (const std::exception& error) {
  return fmt::format("{}{}{}", kErrorReply, error.what(), '\0');
}

[[noreturn]] void BeChild(pid_t parent, int pipe, const std::function<std::string()>& work) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  const std::string reply = ReplyOf(work);
  _exit(write(pipe, reply.data(), reply.size()) == std::ssize(reply) ? 0 : 1);
}

std::string ReadReply(int pipe, const std::function<void()>& while_waiting) {
  constexpr int kPollMs = 250;
  std::string reply;
  std::array<char, 4096> buffer;
  for (pollfd readable = {pipe, POLLIN, 0};; while_waiting()) {
    if (poll(&readable, 1, kPollMs) <= 0) continue;
    const ssize_t count = read(pipe, buffer.data(), buffer.size());
    if (count <= 0) return reply;
    reply.append(buffer.data(), count);
  }
}

}  // namespace

std::string RunInChildProcess(const std::function<std::string()>& work,
                              const std::function<void()>& while_waiting) {
  std::array<int, 2> ends = {};
  if (pipe(ends.data()) != 0) Fail("cannot make a pipe: {}", std::strerror(errno));
  const auto [reading, writing] = ends;
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) Fail("cannot start a process: {}", std::strerror(errno));
  if (child == 0) BeChild(parent, writing, work);
  close(writing);
  const std::string reply = ReadReply(reading, while_waiting);
  close(reading);
  int status = 0;
  waitpid(child, &status, 0);

  if (WIFSIGNALED(status)) {
    Fail("its process ended with the signal '{}'{}", strsignal(WTERMSIG(status)),
         WTERMSIG(status) == SIGKILL ? ", perhaps for lack of memory" : "");
  }
  Require(WEXITSTATUS(status) == 0 && !reply.empty(), "its process ended without a result");
  if (reply[0] == kResultReply) return reply.substr(1);
  const size_t end = reply.find('\0');
  throw AdvisedError(Error(reply.substr(1, end - 1)), reply.substr(end + 1));
}

}  // namespace doppio::benchmark_net
