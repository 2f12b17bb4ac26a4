#include "raddle/Core/Support/Process.h"

#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/WithColor.h"
#include "llvm/Support/thread.h"

#include <unistd.h>

#include <csignal>
#include <future>
#include <mutex>

using namespace mlir;
using namespace std::chrono_literals;

/// Only touched pages cost memory. Upstream parses, prints and frees by
/// recursion, and not all of its depth can be bounded beforehand.
constexpr unsigned kStackBytes = 256U << 20;

namespace {
/// All that a signal handler needs is prepared here, since it cannot allocate.
struct ProcessState {
  std::string reproducerPath;
  std::string command;
  StringRef source;
  std::array<char, 128> activity{};

  std::mutex progressMutex;
  bool progressWanted = false;
  bool progressShown = false;
};
} // namespace

static ProcessState state;

static bool writeAll(int descriptor, ArrayRef<StringRef> pieces) {
  for (StringRef piece : pieces)
    while (!piece.empty()) {
      ssize_t written = ::write(descriptor, piece.data(), piece.size());
      if (written <= 0)
        return false;
      piece = piece.drop_front(written);
    }
  return true;
}

static void clearProgress() {
  state.progressWanted = false;
  if (std::exchange(state.progressShown, false))
    writeAll(STDERR_FILENO, {"\r\033[K"});
}

static void showProgress(std::chrono::seconds elapsed) {
  std::scoped_lock lock(state.progressMutex);
  if (!state.progressWanted)
    return;
  writeAll(STDERR_FILENO, {"\r\033[K", state.activity.data(), " (",
                           std::to_string(elapsed.count()), " s)"});
  state.progressShown = true;
}

void raddle::setActivity(const Twine &activity) {
  std::scoped_lock lock(state.progressMutex);
  std::snprintf(state.activity.data(), state.activity.size(), "%s",
                activity.str().c_str());
  state.progressWanted = true;
}

raw_ostream &raddle::messages() {
  std::scoped_lock lock(state.progressMutex);
  clearProgress();
  return llvm::errs();
}

LogicalResult raddle::reportError(const Twine &message) {
  llvm::WithColor::error(messages(), "raddle") << message << '\n';
  return failure();
}

void raddle::setReproducerSource(StringRef source) { state.source = source; }

void raddle::reportInternalFailure(StringRef cause) {
  clearProgress();
  writeAll(STDERR_FILENO, {"raddle: error: internal failure while ",
                           state.activity.data(), ": ", cause, "\n"});
  if (state.source.empty())
    return;
  int file = mkstemps(state.reproducerPath.data(), strlen(".mlir"));
  if (file < 0 || !writeAll(file, state.source))
    return;
  ::close(file);
  writeAll(STDERR_FILENO,
           {"raddle: note: wrote a reproducer to ", state.reproducerPath,
            "\nraddle: note: please report it, with this command:",
            state.command, "\n"});
}

[[noreturn]] static void exitAtOnce() {
  llvm::sys::RunInterruptHandlers(); // Removes unfinished output files.
  _exit(1);
}

static void installFailureHandlers() {
  llvm::sys::AddSignalHandler(
      [](void *) {
        raddle::reportInternalFailure("the process crashed");
        exitAtOnce();
      },
      nullptr);
  llvm::install_fatal_error_handler([](void *, const char *reason, bool) {
    raddle::reportInternalFailure(reason);
    exitAtOnce();
  });
  llvm::install_bad_alloc_error_handler([](void *, const char *, bool) {
    clearProgress();
    writeAll(STDERR_FILENO, {"raddle: error: out of host memory while ",
                             state.activity.data(), "\n"});
    exitAtOnce();
  });
  llvm::install_out_of_memory_new_handler();
  // A write that fails is reported where it is made.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

int raddle::runGuarded(int argc, char **argv, function_ref<int()> work) {
  SmallString<128> path;
  llvm::sys::path::system_temp_directory(/*ErasedOnReboot=*/true, path);
  llvm::sys::path::append(path, "raddle-reproducer-XXXXXX.mlir");
  state.reproducerPath = path.str();
  llvm::raw_string_ostream command(state.command);
  for (const char *argument : ArrayRef(argv, argc))
    llvm::sys::printArg(command << ' ', argument, /*Quote=*/false);
  setActivity("starting");

  std::packaged_task<int()> task([&] {
    installFailureHandlers(); // On this thread, for its alternate stack.
    return work();
  });
  std::future<int> status = task.get_future();
  llvm::thread worker(std::optional(kStackBytes), std::move(task));
  auto start = std::chrono::steady_clock::now();
  if (llvm::errs().is_displayed())
    for (auto delay = 1000ms;
         status.wait_for(delay) == std::future_status::timeout; delay = 200ms)
      showProgress(std::chrono::duration_cast<std::chrono::seconds>(
          std::chrono::steady_clock::now() - start));
  worker.join();
  clearProgress();

  llvm::outs().flush();
  if (std::error_code error = llvm::outs().error()) {
    llvm::outs().clear_error();
    return failed(reportError("cannot write the output: " + error.message()));
  }
  llvm::errs().clear_error();
  return status.get();
}
