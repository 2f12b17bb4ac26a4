// `raddle run` and `raddle bench`.

#include "Baseline.h"
#include "Commands.h"
#include "Counters.h"
#include "OutputFiles.h"
#include "ResultFiles.h"
#include "Roofline.h"
#include "Source.h"
#include "SparseValues.h"
#include "Values.h"
#include "mlir/IR/TypeUtilities.h"
#include "raddle/Core/Support/Process.h"
#include "raddle/Stages/Sparse/Passes.h"
#include "raddle/Tools/Check/Check.h"
#include "raddle/Tools/Driver/Compilation.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::raddle;
using raddle_runtime::Device;
namespace json = llvm::json;

namespace {
/// A function of the user's with its inputs, and the files that a command owes.
class Job {
public:
  explicit Job(Request &request) : request(request) {}

  LogicalResult run();
  LogicalResult bench();

private:
  LogicalResult prepare();
  LogicalResult openOutputs();
  /// Compiles and loads the function, passes it its inputs, and does `action`.
  LogicalResult
  withInvocation(function_ref<LogicalResult(Invocation &)> action);
  FailureOr<double> timeCall(Invocation &invocation);
  FailureOr<std::vector<double>> timeCalls(Invocation &invocation);
  std::string getOutputName(size_t index) const;
  Type getOutputType(size_t index) const;
  FileFormat getOutputFormat(size_t index) const;
  /// Whether an output is written as entries, and never made dense for that.
  bool staysSparse(size_t index) const;
  LogicalResult reportWriting(size_t index, llvm::Error error) const;
  /// Joins the flat arrays of each sparse argument, or result, into a dense
  /// one.
  LogicalResult makeDense(std::vector<Array> &arrays, bool areResults);
  LogicalResult check(ModuleOp original, ArrayRef<Array> outputs);
  void printOutputs(ArrayRef<Array> outputs);
  LogicalResult finish(json::Object counters);

  Request &request;
  std::unique_ptr<Source> source;
  std::string entry;
  FunctionType type;
  std::vector<Array> inputs;
  /// The arguments that are memrefs. As outputs, they follow the results.
  SmallVector<unsigned> memrefArguments;
  std::unique_ptr<Device> device;

  OutputFiles files;
  SmallVector<raw_ostream *> outputStreams;
  raw_ostream *statsStream = nullptr;
};
} // namespace

LogicalResult Job::prepare() {
  source = Source::load(request.file);
  if (!source)
    return failure();
  FailureOr<func::FuncOp> function = source->findEntry(request.entry);
  if (failed(function) || failed(verifySignature(*function)))
    return failure();
  entry = function->getName();
  type = function->getFunctionType();
  for (auto [index, argument] : llvm::enumerate(type.getInputs()))
    if (isa<MemRefType>(argument))
      memrefArguments.push_back(index);

  size_t given = request.outputs.size();
  size_t results = type.getNumResults();
  if (given != 0 &&
      (given < results || given > results + memrefArguments.size()))
    return function->emitError()
           << "--output is needed once for each result of @" << entry << " ("
           << results << "), then at most once for each memref argument ("
           << memrefArguments.size() << "); the command has " << given;

  for (size_t index = 0; index < given; ++index)
    if (StringRef obstacle =
            findObstacleToWriting(getOutputType(index), getOutputFormat(index));
        !obstacle.empty())
      return function->emitError() << getOutputName(index) << " " << obstacle;

  setActivity("reading the inputs");
  FailureOr<std::vector<Array>> arrays = readInputs(*function, request.inputs);
  if (failed(arrays) || failed(openOutputs()))
    return failure();
  inputs = std::move(*arrays);
  device = openDevice(request.device, request.options.arch);
  if (device && request.device == raddle_runtime::DeviceChoice::Auto)
    announceDevice(*device, request.options.arch);
  return success(device && succeeded(attachRequest(source->getModule(), request,
                                                   request.options.arch)));
}

LogicalResult Job::openOutputs() {
  for (const std::string &path : request.outputs)
    if (!outputStreams.emplace_back(files.open(path)))
      return failure();
  if (request.stats.empty())
    return success();
  statsStream = files.open(request.stats);
  return success(statsStream != nullptr);
}

LogicalResult
Job::withInvocation(function_ref<LogicalResult(Invocation &)> action) {
  std::unique_ptr<Executable> executable =
      compileForDevice(source->getModule(), entry, request.options, *device);
  if (!executable)
    return failure();
  setActivity("running on " + device->describe());
  Invocation invocation(*executable);
  if (failed(invocation.setArguments(inputs)))
    return failure();
  return action(invocation);
}

std::string Job::getOutputName(size_t index) const {
  if (index < type.getNumResults())
    return "result " + std::to_string(index);
  return "argument " +
         std::to_string(memrefArguments[index - type.getNumResults()]);
}

Type Job::getOutputType(size_t index) const {
  if (index < type.getNumResults())
    return type.getResult(index);
  return type.getInput(memrefArguments[index - type.getNumResults()]);
}

FileFormat Job::getOutputFormat(size_t index) const {
  return getFormatOfName(request.outputs[index]);
}

bool Job::staysSparse(size_t index) const {
  return index < request.outputs.size() && isSparse(getOutputType(index)) &&
         holdsEntries(getOutputFormat(index));
}

LogicalResult Job::reportWriting(size_t index, llvm::Error error) const {
  if (!error)
    return success();
  return reportError("cannot write '" + request.outputs[index] +
                     "': " + llvm::toString(std::move(error)));
}

LogicalResult Job::makeDense(std::vector<Array> &arrays, bool areResults) {
  for (auto [index, own] :
       llvm::enumerate(areResults ? type.getResults() : type.getInputs())) {
    if (!isSparse(own))
      continue;
    auto flat = ArrayRef(arrays).slice(index, countFlatArrays(own));
    bool isWritten = areResults && staysSparse(index);
    if (isWritten &&
        failed(reportWriting(index, writeSparse(*outputStreams[index], flat,
                                                own, getOutputFormat(index)))))
      return failure();
    if (!isWritten || request.check) {
      if (llvm::Error error =
              makeDenseArray(flat, Format(own)).moveInto(arrays[index]))
        return reportError(
            (areResults ? "result " : "argument ") + Twine(index) + ": " +
            llvm::toString(std::move(error)) +
            (request.check ? ", so --check cannot run"
                           : "; write it to a .npz or .mtx file"));
    }
    arrays.erase(arrays.begin() + index + 1,
                 arrays.begin() + index + flat.size());
  }
  return success();
}

LogicalResult Job::check(ModuleOp original, ArrayRef<Array> outputs) {
  setActivity("checking on the CPU");
  hideAllButEntry(original, entry);
  if (failed(forgetSparsity(original)) ||
      failed(makeDense(inputs, /*areResults=*/false)))
    return failure();
  std::vector<std::string> names;
  names.reserve(outputs.size());
  for (size_t index = 0; index < outputs.size(); ++index)
    names.push_back(getOutputName(index));
  FailureOr<double> difference =
      checkOnCpu(original, {entry, inputs, memrefArguments, outputs, names,
                            request.options});
  if (failed(difference))
    return failure();
  messages() << "raddle: check passed: the largest difference from the CPU is "
             << llvm::format("%.2g\n", *difference);
  return success();
}

void Job::printOutputs(ArrayRef<Array> outputs) {
  messages();
  for (auto [index, array] : llvm::enumerate(outputs)) {
    bool isScalar = array.getShape().empty();
    llvm::outs() << getOutputName(index) << ": "
                 << formatShape(array.getShape()) << (isScalar ? "" : "x")
                 << array.getElementType() << (isScalar ? " = " : " =\n");
    array.print(llvm::outs());
    llvm::outs() << '\n';
  }
  llvm::outs().flush();
}

LogicalResult Job::finish(json::Object counters) {
  counters["arch"] = request.options.arch;
  if (statsStream)
    *statsStream << llvm::formatv("{0:2}\n", json::Value(std::move(counters)));
  return files.commit();
}

LogicalResult Job::run() {
  if (failed(prepare()))
    return failure();
  auto wanted =
      llvm::map_to_vector(memrefArguments, [&](unsigned index) -> unsigned {
        return countFlatArrays(type.getInputs().take_front(index));
      });
  if (!request.outputs.empty() && !request.check)
    wanted.truncate(request.outputs.size() - type.getNumResults());
  device->recordLaunches(statsStream != nullptr);
  OwningOpRef<ModuleOp> original;
  if (request.check)
    original = source->getModule().clone();
  std::vector<Array> outputs;
  if (failed(withInvocation([&](Invocation &invocation) {
        if (failed(invocation.call()) || failed(invocation.wait()))
          return failure();
        return invocation.readOutputs(wanted, outputs);
      })) ||
      failed(makeDense(outputs, /*areResults=*/true)))
    return failure();

  // The stages make integers signless; files and messages keep the source's
  // types.
  for (auto [index, array] : llvm::enumerate(outputs))
    if (!isSparse(getOutputType(index)))
      array = std::move(array).reinterpret(
          getElementTypeOrSelf(getOutputType(index)));
  if (request.outputs.empty())
    printOutputs(outputs);
  if (original && failed(check(*original, outputs)))
    return failure();
  for (auto [index, stream] : llvm::enumerate(outputStreams))
    if (!staysSparse(index) &&
        failed(reportWriting(index, writeDense(*stream, outputs[index],
                                               getOutputFormat(index)))))
      return failure();
  return finish(statsStream ? collectCounters(*device) : json::Object());
}

static double getMedian(std::vector<double> values) {
  llvm::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

FailureOr<double> Job::timeCall(Invocation &invocation) {
  Location loc = source->getModule().getLoc();
  double microseconds = 0;
  if (failed(invocation.releaseResults()) ||
      failed(report(device->flushCache(), loc)) ||
      failed(report(device->startTimer(), loc)) || failed(invocation.call()) ||
      failed(report(device->stopTimer(microseconds), loc)))
    return failure();
  return microseconds;
}

FailureOr<std::vector<double>> Job::timeCalls(Invocation &invocation) {
  std::vector<double> times;
  uint64_t runs = uint64_t{request.warmUpRuns} + request.timedRuns;
  for (uint64_t run = 0; run < runs; ++run) {
    setActivity("timing run " + Twine(run + 1) + " of " + Twine(runs));
    FailureOr<double> time = timeCall(invocation);
    if (failed(time))
      return failure();
    if (run >= request.warmUpRuns)
      times.push_back(*time);
  }
  return times;
}

LogicalResult Job::bench() {
  if (failed(prepare()))
    return failure();
  bool simulated = device->getDriver().isSimulator();
  if (!simulated && !(request.baseline.empty() && request.roofline.empty()))
    return reportError("--baseline and --roofline use floors, which need "
                       "--device sim");
  FailureOr<Baseline> baseline;
  if (!request.baseline.empty()) {
    baseline = Baseline::load(request.baseline, request.options.arch);
    if (failed(baseline))
      return failure();
  }
  raw_ostream *plot = nullptr;
  if (!request.roofline.empty()) {
    plot = files.open(request.roofline);
    if (!plot)
      return failure();
  }

  FailureOr<std::vector<double>> times = std::vector<double>();
  if (failed(withInvocation([&](Invocation &invocation) {
        if (simulated)
          device->getDriver().askForFloors();
        else
          times = timeCalls(invocation);
        if (failed(times))
          return failure();
        // One more call lists the launches.
        device->recordLaunches(true);
        return success(succeeded(invocation.call()) &&
                       succeeded(invocation.wait()));
      })))
    return failure();

  messages();
  json::Object counters = collectCounters(*device);
  // A file on the standard output must stay one that parses.
  raw_ostream &table = request.stats == "-" || request.roofline == "-"
                           ? messages()
                           : llvm::outs();
  if (simulated) {
    table << llvm::formatv(
        "@{0}: floor {1:F2} us on {2}, with a cold L2. It comes from "
        "counters; the simulator gives no times.\n",
        entry, *counters.getNumber("floor_us"), request.options.arch);
  } else {
    double median = getMedian(*times);
    auto [fastest, slowest] = std::ranges::minmax(*times);
    table << llvm::formatv(
        "@{0}: median {1:F2} us, from {2:F2} to {3:F2}, over {4} runs with a "
        "flushed L2 on {5}\nThe launches of one more call, each timed alone:\n",
        entry, median, fastest, slowest, times->size(), device->describe());
    counters["median_us"] = median;
    counters["times_us"] = json::Array(*times);
  }
  printLaunchTable(table, counters);
  table.flush();
  if (succeeded(baseline) &&
      failed(baseline->hold(counters, request.tolerancePercent)))
    return failure();
  if (plot)
    writeRoofline(*plot, counters);
  return finish(std::move(counters));
}

LogicalResult raddle::runCommand(Request &request) {
  return Job(request).run();
}

LogicalResult raddle::benchCommand(Request &request) {
  return Job(request).bench();
}
