// Runs ptxas, and reads what it says of each kernel.

#include "Toolkit.h"
#include "raddle/Core/Support/MemoryFile.h"
#include "raddle/Output/PTX/Serialize.h"
#include "llvm/Support/Program.h"

using namespace mlir;
using namespace mlir::raddle;
namespace sys = llvm::sys;

namespace {
struct Assembly {
  std::string cubin;
  KernelReports reports;
};
} // namespace

/// Reads the number before `unit`, if the line has that.
static void readFigure(StringRef line, StringRef unit, int64_t &figure) {
  if (line.contains(unit))
    line.split(unit).first.rsplit(' ').second.getAsInteger(10, figure);
}

/// Notices that name no kernel go under the empty name.
static KernelReports readLog(StringRef log) {
  KernelReports reports;
  std::string current;
  for (StringRef line : llvm::split(log, '\n')) {
    StringRef message = line.split(": ").second.trim();
    StringRef named = line.rsplit("function '").second.split('\'').first;
    if (message.starts_with("(C") || line.contains(" warning ")) {
      reports[named.str()].notices.push_back(message.str());
    } else if (message.consume_front("Function properties for ")) {
      current = message;
    } else if (!current.empty()) {
      KernelReport &report = reports[current];
      readFigure(line, " registers", report.registers);
      readFigure(line, " bytes stack frame", report.frameBytes);
      readFigure(line, " bytes spill stores", report.spillStoreBytes);
      readFigure(line, " bytes spill loads", report.spillLoadBytes);
    }
  }
  return reports;
}

/// Assembles the kernel `only`, or else all.
static FailureOr<Assembly> runAssembler(StringRef ptx, const Chip &chip,
                                        Location loc, StringRef only = {}) {
  FailureOr<std::string> ptxas = findInToolkit("bin/ptxas", loc);
  if (failed(ptxas))
    return failure();

  SmallVector<MemoryFile> files;
  for (StringRef contents : {ptx, StringRef(), StringRef()}) {
    llvm::Expected<MemoryFile> file = MemoryFile::create(contents);
    if (!file)
      return emitError(loc) << "cannot make a file for ptxas: "
                            << llvm::toString(file.takeError());
    files.push_back(std::move(*file));
  }
  std::string input = files[0].getPath();
  std::string output = files[1].getPath();
  std::string log = files[2].getPath();

  SmallVector<StringRef> command = {*ptxas,     "--gpu-name",    chip.name,
                                    input,      "--output-file", output,
                                    "--verbose"};
  if (!only.empty())
    command.append({"--entry", only});
  std::string problem;
  int status = sys::ExecuteAndWait(
      *ptxas, command,
      /*Env=*/std::nullopt, /*Redirects=*/{"", log, log}, /*SecondsToWait=*/0,
      /*MemoryLimit=*/0, &problem);
  std::string cubin = files[1].read();
  std::string said = files[2].read();
  if (status != 0 || cubin.empty())
    return emitError(loc) << *ptxas << " failed for " << chip.name << ": "
                          << StringRef(said + problem).trim().str();
  return Assembly{std::move(cubin), readLog(said)};
}

static Location findKernel(Operation *root, StringRef name) {
  Location loc = root->getLoc();
  root->walk([&](gpu::GPUModuleOp kernels) {
    if (Operation *kernel = kernels.lookupSymbol(name))
      loc = kernel->getLoc();
  });
  return loc;
}

FailureOr<std::string> raddle::assembleCubin(StringRef ptx, const Chip &chip,
                                             Operation *source) {
  FailureOr<Assembly> assembly = runAssembler(ptx, chip, source->getLoc());
  if (failed(assembly))
    return failure();
  for (const auto &[name, report] : assembly->reports)
    if (report.frameBytes > kMaxFrameBytes)
      return emitError(findKernel(source, name))
             << "kernel " << name << " needs a stack frame of "
             << report.frameBytes << " bytes, past the limit of "
             << kMaxFrameBytes << ": the driver would reserve "
             << (chip.getReservedBytes(report.frameBytes) >> 20) << " MiB on "
             << chip.name
             << ". It holds more values at once than fit in registers; use "
                "smaller tiles, or keep them in a buffer";
  return std::move(assembly->cubin);
}

FailureOr<KernelReports>
raddle::reportOnKernels(StringRef ptx, const Chip &chip, Location loc) {
  FailureOr<Assembly> all = runAssembler(ptx, chip, loc);
  if (failed(all))
    return failure();
  if (all->reports.erase("") == 0)
    return std::move(all->reports);
  // A notice with no name is found again with its kernel alone.
  for (auto &[name, report] : all->reports) {
    if (!ptx.contains(".entry " + name + "("))
      continue;
    FailureOr<Assembly> one = runAssembler(ptx, chip, loc, name);
    if (failed(one))
      return failure();
    llvm::append_range(report.notices, one->reports[""].notices);
  }
  return std::move(all->reports);
}
