// `raddle tune`.
//
// The search goes in rounds. Round n gives each kernel its nth candidate and
// runs the whole function, so a model costs one compilation a round, and each
// kernel is timed on its real inputs. A round that fails is halved until the
// candidates at fault stand alone.

#include "Commands.h"
#include "OutputFiles.h"
#include "Source.h"
#include "Trial.h"
#include "Tuning.h"
#include "Values.h"
#include "raddle/Core/Support/Process.h"
#include "raddle/Stages/Fused/Tuning.h"
#include "raddle/Stages/Scheduled/Candidates.h"
#include "raddle/Tools/Driver/Compilation.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/WithColor.h"

#include <chrono>

using namespace mlir;
using namespace mlir::raddle;
namespace json = llvm::json;
using Clock = std::chrono::steady_clock;

/// A smaller gain may be noise.
constexpr double kLeastSpeedUp = 1.02;

namespace {
struct Kernel {
  std::string key;
  /// Kernels that differ only in their place share a key.
  SmallVector<std::string> names;
  std::string type;
  SmallVector<ScheduleAttr> candidates;

  /// Zero for a kernel that these inputs do not launch.
  double untunedTime = 0;
  /// By candidate. One that failed has none.
  std::map<size_t, double> times = {};
  SmallVector<ScheduleAttr> rejected = {};
};

class Search {
public:
  Search(const Request &request, std::vector<Kernel> kernels, Trials &trials,
         raddle_runtime::Device &device, TuningFile &file)
      : request(request), kernels(std::move(kernels)), trials(trials),
        device(device), file(file) {}

  LogicalResult runUntuned();
  /// Fails if any candidate did. The others keep their times.
  LogicalResult runCandidates();
  json::Value getStats() const;

private:
  double getTime(const Kernel &kernel, const Trials::Times &times) const;
  /// Fails only if the search cannot go on.
  LogicalResult tryCandidates(ArrayRef<Kernel *> some, size_t round);
  LogicalResult finishRound(size_t round, size_t rounds);

  const Request &request;
  std::vector<Kernel> kernels;
  Trials &trials;
  raddle_runtime::Device &device;
  TuningFile &file;
  Clock::time_point start = Clock::now();
  size_t passed = 0;
  size_t rejected = 0;
};
} // namespace

static FailureOr<std::vector<Kernel>>
findKernels(ModuleOp source, const CompileOptions &options) {
  OwningOpRef<ModuleOp> module = source.clone();
  if (failed(runStages(*module, "fused", options)))
    return failure();
  std::vector<Kernel> kernels;
  llvm::StringMap<size_t> byKey;
  for (func::FuncOp function : getTunableKernels(*module)) {
    std::string key = getKernelKey(function, options.allowTF32);
    auto [place, isNew] = byKey.try_emplace(key, kernels.size());
    if (isNew)
      kernels.push_back(
          {key,
           {},
           llvm::formatv("{0}", Type(function.getFunctionType())),
           llvm::to_vector_of<ScheduleAttr>(listCandidates(
               function, *findChip(options.arch), options.allowTF32))});
    kernels[place->second].names.push_back(function.getName().str());
  }
  return kernels;
}

/// A launch is named after its kernel, with suffixes for variants and steps.
double Search::getTime(const Kernel &kernel, const Trials::Times &times) const {
  double sum = 0;
  for (const auto &[launch, time] : times)
    for (const std::string &name : kernel.names)
      if (launch == name || launch.starts_with(name + "_"))
        sum += time;
  return sum;
}

LogicalResult Search::tryCandidates(ArrayRef<Kernel *> some, size_t round) {
  TuningFile schedules{request.options.arch, {}, {}};
  for (Kernel *kernel : some)
    schedules.kernels[kernel->key].schedule = kernel->candidates[round];
  if (FailureOr<Trials::Times> times = trials.run(schedules);
      succeeded(times)) {
    for (Kernel *kernel : some)
      kernel->times[round] = getTime(*kernel, *times);
    passed += some.size();
    return success();
  }

  bool isDeviceLost = device.synchronize().failed();
  if (some.size() > 1 && !isDeviceLost)
    return success(
        succeeded(tryCandidates(some.take_front(some.size() / 2), round)) &&
        succeeded(tryCandidates(some.drop_front(some.size() / 2), round)));
  for (Kernel *kernel : some) {
    kernel->rejected.push_back(kernel->candidates[round]);
    llvm::WithColor::note(messages(), "raddle")
        << "that was with " << kernel->candidates[round] << " for "
        << kernel->names.front() << '\n';
  }
  rejected += some.size();
  return failure(isDeviceLost);
}

LogicalResult Search::finishRound(size_t round, size_t rounds) {
  auto seconds =
      std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - start);
  messages() << llvm::formatv("raddle: round {0} of {1}, {2}: ", round + 1,
                              rounds, seconds);
  if (request.verify) {
    messages() << passed << " right, " << rejected << " wrong\n";
    return success();
  }
  double untuned = 0;
  double tuned = 0;
  for (const Kernel &kernel : kernels) {
    double best = kernel.untunedTime;
    for (auto [index, time] : kernel.times) {
      if (time <= 0 || time >= best ||
          time * kLeastSpeedUp > kernel.untunedTime)
        continue;
      best = time;
      // An entry of an earlier search stays until it is beaten, or timed again.
      auto old = file.kernels.find(kernel.key);
      if (old == file.kernels.end() || time < old->second.microseconds ||
          old->second.schedule == kernel.candidates[index])
        file.kernels[kernel.key] = {kernel.candidates[index],
                                    kernel.names.front(), kernel.type, time,
                                    kernel.untunedTime};
    }
    untuned += kernel.untunedTime;
    tuned += best;
  }
  messages() << llvm::formatv("{0:F2} us in kernels, against {1:F2} untuned\n",
                              tuned, untuned);
  return file.write(request.outputs.front());
}

LogicalResult Search::runUntuned() {
  FailureOr<Trials::Times> untuned = trials.run({request.options.arch, {}, {}});
  if (failed(untuned))
    return failure();
  for (Kernel &kernel : kernels) {
    kernel.untunedTime = getTime(kernel, *untuned);
    if (kernel.untunedTime == 0 && !request.verify)
      kernel.candidates.clear();
  }
  return success();
}

LogicalResult Search::runCandidates() {
  size_t rounds = 0;
  for (const Kernel &kernel : kernels)
    rounds = std::max(rounds, kernel.candidates.size());

  std::chrono::seconds budget(request.budgetSeconds);
  for (size_t round = 0; round < rounds; ++round) {
    if (round != 0 && !request.verify && Clock::now() - start >= budget) {
      messages()
          << "raddle: the time is up; a larger --budget tries the rest\n";
      break;
    }
    SmallVector<Kernel *> some;
    for (Kernel &kernel : kernels)
      if (round < kernel.candidates.size())
        some.push_back(&kernel);
    LogicalResult tried = tryCandidates(some, round);
    if (failed(finishRound(round, rounds)) || failed(tried))
      return failure();
  }
  if (rejected != 0)
    return reportError(
        Twine(rejected) + " of " + Twine(passed + rejected) +
        " candidates failed and were left out; please report this");
  return success();
}

json::Value Search::getStats() const {
  json::Array list;
  for (const Kernel &kernel : kernels) {
    json::Array candidates;
    for (auto [index, time] : kernel.times)
      candidates.push_back(json::Object{
          {"schedule",
           llvm::formatv("{0}", Attribute(kernel.candidates[index]))},
          {"time_us", time}});
    json::Array failures;
    for (Attribute schedule : kernel.rejected)
      failures.push_back(llvm::formatv("{0}", schedule));
    list.push_back(json::Object{{"name", kernel.names.front()},
                                {"untuned_us", kernel.untunedTime},
                                {"candidates", std::move(candidates)},
                                {"rejected", std::move(failures)}});
  }
  return json::Object{{"arch", request.options.arch},
                      {"kernels", std::move(list)}};
}

static LogicalResult printCandidates(ModuleOp module, CompileOptions options) {
  if (options.arch.empty())
    options.arch = CompileOptions().arch;
  FailureOr<std::vector<Kernel>> kernels = findKernels(module, options);
  if (failed(kernels))
    return failure();
  messages();
  for (const Kernel &kernel : *kernels) {
    llvm::outs() << kernel.key << ' ' << kernel.names.front() << ' '
                 << kernel.type << '\n';
    for (ScheduleAttr candidate : kernel.candidates)
      llvm::outs() << "  " << candidate << '\n';
  }
  return success();
}

/// Starts from the file's contents, so that a search loses no earlier result.
static FailureOr<TuningFile> startFile(const Request &request,
                                       const raddle_runtime::Device &device,
                                       MLIRContext *context) {
  if (device.getDriver().isSimulator())
    return reportError(
        "tuning needs a GPU, since the simulator gives no times; without one, "
        "--list prints the candidates and --verify checks them");
  if (request.outputs.empty())
    return reportError("name the tuning file to write, as in -o tuning.json");
  StringRef path = request.outputs.front();
  if (path == "-" ||
      (llvm::sys::fs::exists(path) && !llvm::sys::fs::is_regular_file(path)))
    return reportError("the tuning file is rewritten after each round, so '" +
                       path + "' will not do");
  FailureOr<TuningFile> file = TuningFile{request.options.arch, {}, {}};
  if (uint64_t size = 0; !llvm::sys::fs::file_size(path, size) && size != 0)
    file = TuningFile::read(path, request.options.arch, context);
  if (failed(file))
    return failure();
  file->device = device.describe();
  if (failed(file->write(path)))
    return failure();
  return file;
}

LogicalResult raddle::tuneCommand(Request &request) {
  std::unique_ptr<Source> source = Source::load(request.file);
  if (!source)
    return failure();
  ModuleOp module = source->getModule();
  if (request.list && request.entry.empty())
    return printCandidates(module, request.options);
  FailureOr<func::FuncOp> function = source->findEntry(request.entry);
  if (failed(function))
    return failure();
  hideAllButEntry(module, function->getName());
  if (request.list)
    return printCandidates(module, request.options);

  std::unique_ptr<raddle_runtime::Device> device =
      openDevice(request.device, request.options.arch);
  if (!device)
    return failure();
  FailureOr<TuningFile> file = TuningFile();
  if (!request.verify)
    file = startFile(request, *device, module.getContext());
  if (failed(file) || failed(verifySignature(*function)))
    return failure();
  announceDevice(*device, request.options.arch);
  OutputFiles files;
  raw_ostream *stats = nullptr;
  if (!request.stats.empty())
    stats = files.open(request.stats);
  FailureOr<std::vector<Array>> inputs = readInputs(*function, request.inputs);
  if (failed(inputs) || (!stats && !request.stats.empty()))
    return failure();
  FailureOr<std::vector<Kernel>> kernels = findKernels(module, request.options);
  if (failed(kernels))
    return failure();

  Trials trials(request, *function, std::move(*inputs), *device);
  Search search(request, std::move(*kernels), trials, *device, *file);
  if (failed(search.runUntuned()))
    return failure();
  LogicalResult searched = search.runCandidates();
  if (stats)
    *stats << llvm::formatv("{0:2}\n", search.getStats());
  return success(succeeded(files.commit()) && succeeded(searched));
}
