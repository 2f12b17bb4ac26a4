// Watches a module pass through the stages. Remarks say what joined each
// kernel, the bufferized module what each reads and writes, and ptxas what it
// costs.

#include "raddle/Tools/Driver/Explain.h"

#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Dialect/Remarks.h"
#include "raddle/Core/Schedule/KernelCost.h"
#include "raddle/Output/PTX/Serialize.h"
#include "raddle/Tools/Driver/Compilation.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace mlir::raddle;
using Fact = Explanation::Fact;

static std::string formatPlace(Location loc) {
  auto place = loc->findInstanceOf<FileLineColLoc>();
  if (!place)
    return "?";
  return llvm::formatv("{0}:{1}:{2}", place.getFilename().strref(),
                       place.getLine(), place.getColumn());
}

/// As in "global 37x?xf32".
static std::string formatBuffer(Type type) {
  auto buffer = cast<BaseMemRefType>(type);
  auto space =
      dyn_cast_if_present<gpu::AddressSpaceAttr>(buffer.getMemorySpace());
  std::string text;
  llvm::raw_string_ostream os(text);
  os << (space ? gpu::stringifyAddressSpace(space.getValue()) : "host") << ' ';
  if (buffer.hasRank())
    for (int64_t size : buffer.getShape())
      os << (ShapedType::isStatic(size) ? std::to_string(size) : "?") << 'x';
  os << buffer.getElementType();
  return text;
}

static void addOnce(std::vector<Fact> &facts, const Fact &fact) {
  if (llvm::none_of(facts, [&](const Fact &known) {
        return known.label == fact.label && known.text == fact.text;
      }))
    facts.push_back(fact);
}

namespace {
class Observer {
public:
  Observer(ModuleOp module, const Chip &chip);

  void hear(const remark::detail::Remark &remark);
  void afterStage(StringRef stage);
  FailureOr<Explanation> finish();

private:
  /// The arguments of a kernel function that it reads, and that it writes.
  struct Uses {
    DenseSet<unsigned> reads, writes;
  };
  struct BufferFlow {
    SymbolTable symbols;
    BufferAliases aliases;
    BufferViewFlowAnalysis views;
  };

  void estimateCosts();
  void readSteps();
  Uses findUses(func::FuncOp function, StringRef kernel, BufferFlow &flow);
  void addBuffers(SmallVectorImpl<size_t> &list, Value buffer,
                  BufferFlow &flow);
  void addLaunch(gpu::LaunchFuncOp launch, const KernelReports &reports);

  ModuleOp module;
  const Chip &chip;
  Explanation result;
  /// The op that the user wrote at each place.
  llvm::StringMap<StringRef> written;
  /// By kernel and by the place of its call.
  std::map<std::pair<std::string, const void *>, std::vector<Fact>> origins;
  std::vector<Fact> *heard = nullptr;
  /// The kernel that each variant or helper function serves.
  llvm::StringMap<std::string> owners;
  llvm::StringMap<Uses> uses;
  /// What the cost model makes of each function, until its first launch shows
  /// it.
  llvm::StringMap<std::string> estimates;
  DenseMap<const void *, size_t> bufferNumbers;
  /// Each note's text and place, until a kernel claims it.
  std::map<std::string, std::string> looseNotes;
  llvm::StringSet<> claimedNotes;
};

struct Listener : remark::detail::MLIRRemarkStreamerBase {
  explicit Listener(Observer &observer) : observer(observer) {}
  void streamOptimizationRemark(const remark::detail::Remark &remark) override {
    observer.hear(remark);
  }

  Observer &observer;
};
} // namespace

Observer::Observer(ModuleOp module, const Chip &chip)
    : module(module), chip(chip) {
  result.arch = chip.name;
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!isa<ModuleOp, func::FuncOp>(op))
      written.try_emplace(formatPlace(op->getLoc()),
                          op->getName().getStringRef());
  });
  written.erase("?");
}

void Observer::hear(const remark::detail::Remark &remark) {
  StringRef name = remark.getRemarkName();
  std::string text = remark.getArgs().front().val;
  if (name == fusion_remark::kCall) {
    heard = &origins[{text, remark.getLocation().getAsOpaquePointer()}];
    return;
  }
  if (name == fusion_remark::kMerged) {
    for (const Fact &fact :
         origins[{text, remark.getLocation().getAsOpaquePointer()}])
      addOnce(*heard, fact);
    return;
  }
  if (name == fusion_remark::kNote || name == fusion_remark::kPlain)
    claimedNotes.insert(text);
  std::string place = formatPlace(remark.getLocation());
  std::string op = written.lookup(place).str();
  // A front end's function for one of its ops says which.
  if (auto call = dyn_cast<CallSiteLoc>(Location(remark.getLocation())))
    if (auto label = dyn_cast<NameLoc>(call.getCallee());
        label && isa<UnknownLoc>(label.getChildLoc()))
      op = label.getName().str();
  if (name == fusion_remark::kFused)
    text = op.empty() ? text : op;
  else if (!op.empty())
    text = op + ": " + text;
  if (heard)
    addOnce(*heard, {name.str(), place + " " + text});
}

void Observer::estimateCosts() {
  for (auto kernel : module.getOps<func::FuncOp>()) {
    if (!isFusedKernel(kernel) || isOnPlainRoute(kernel))
      continue;
    Formula formula(kernel);
    Accesses accesses(formula);
    Problem problem{formula, accesses, chip, /*allowTF32=*/true};
    KernelCost model(problem);
    llvm::raw_string_ostream os(estimates[kernel.getName()]);
    model.estimate(Choice::of(getSchedule(kernel)), model.getUsualExtents())
        .print(os);
    if (llvm::any_of(formula.domain->getAxes(), [&](Axis axis) {
          return !problem.getExtent(axis).asConstant();
        }))
      os << ", if dynamic sizes are " << kUsualSize;
  }
}

void Observer::afterStage(StringRef stage) {
  if (stage == "scheduled")
    estimateCosts();
  if (stage == "bufferized")
    readSteps();
  module.walk([&](Operation *op) {
    auto note = op->getAttrOfType<StringAttr>(kNoteAttr);
    if (!note)
      return;
    auto function = dyn_cast<func::FuncOp>(op);
    if (!function)
      function = op->getParentOfType<func::FuncOp>();
    auto owner = owners.find(function ? function.getName() : "");
    if (owner == owners.end()) {
      looseNotes.try_emplace(note.str(), formatPlace(op->getLoc()));
      return;
    }
    claimedNotes.insert(note);
    addOnce(result.kernels[owner->second], {"note", note.str()});
  });
}

/// Also records the buffers that the function allocates, as those of `kernel`.
Observer::Uses Observer::findUses(func::FuncOp function, StringRef kernel,
                                  BufferFlow &flow) {
  if (!owners.try_emplace(function.getName(), kernel).second)
    return uses.lookup(function.getName());
  Uses found;
  auto add = [&](DenseSet<unsigned> &set, Value buffer) {
    for (Value source : flow.views.resolveReverse(getRootBuffer(buffer)))
      if (auto argument = dyn_cast<BlockArgument>(getRootBuffer(source));
          argument && argument.getOwner()->getParentOp() == function)
        set.insert(argument.getArgNumber());
  };
  for (const BufferAccess &access : flow.aliases.getAccesses(function))
    if (access.buffer && !isa<func::CallOp>(access.op))
      add(access.writes ? found.writes : found.reads, access.buffer);
  function.walk([&](Operation *op) {
    if (isa<memref::AllocOp, memref::AllocaOp>(op))
      addOnce(result.kernels[kernel.str()],
              {"memory", formatBuffer(op->getResult(0).getType())});
    auto call = dyn_cast<func::CallOp>(op);
    if (!call)
      return;
    Uses inner = findUses(flow.symbols.lookup<func::FuncOp>(call.getCallee()),
                          kernel, flow);
    for (unsigned number : inner.reads)
      add(found.reads, call.getOperand(number));
    for (unsigned number : inner.writes)
      add(found.writes, call.getOperand(number));
  });
  return uses[function.getName()] = found;
}

/// Control flow may hand one of several buffers to an op.
void Observer::addBuffers(SmallVectorImpl<size_t> &list, Value buffer,
                          BufferFlow &flow) {
  for (Value source : flow.views.resolveReverse(getRootBuffer(buffer))) {
    if (!flow.views.mayBeTerminalBuffer(source))
      continue;
    source = getRootBuffer(source);
    const void *key = source.getAsOpaquePointer();
    std::string name = "buffer " + std::to_string(result.buffers.size());
    if (auto global = source.getDefiningOp<memref::GetGlobalOp>()) {
      key = global.getNameAttr().getAsOpaquePointer();
      name = "@" + global.getName().str();
    } else if (auto argument = dyn_cast<BlockArgument>(source)) {
      name = "argument " + std::to_string(argument.getArgNumber());
    }
    auto [known, isNew] = bufferNumbers.try_emplace(key, result.buffers.size());
    if (isNew)
      result.buffers.push_back({name, formatBuffer(source.getType())});
    if (!llvm::is_contained(list, known->second))
      list.push_back(known->second);
  }
}

void Observer::readSteps() {
  BufferFlow flow{SymbolTable(module), BufferAliases(module),
                  BufferViewFlowAnalysis(module)};
  auto read = [&](func::FuncOp host, Operation *op) {
    Explanation::Step step{host.getName().str(), "", formatPlace(op->getLoc())};
    Uses used{{0}, {1}};
    if (auto call = dyn_cast<func::CallOp>(op)) {
      auto callee = flow.symbols.lookup<func::FuncOp>(call.getCallee());
      if (!isKernel(callee))
        return;
      step.kernel = callee.getName();
      step.origins = origins[{step.kernel, op->getLoc().getAsOpaquePointer()}];
      result.kernels.try_emplace(step.kernel);
      used = findUses(callee, step.kernel, flow);
    } else if (!isa<memref::CopyOp>(op)) {
      return;
    }
    for (OpOperand &operand : op->getOpOperands()) {
      if (used.reads.contains(operand.getOperandNumber()))
        addBuffers(step.reads, operand.get(), flow);
      if (used.writes.contains(operand.getOperandNumber()))
        addBuffers(step.writes, operand.get(), flow);
    }
    result.steps.push_back(step);
  };
  for (auto function : module.getOps<func::FuncOp>())
    if (!isKernel(function))
      function.walk([&](Operation *op) { read(function, op); });
}

/// What ptxas says beyond the usual: all of it costs time or memory.
static void addConcerns(std::vector<Fact> &facts, StringRef name,
                        const KernelReport &report, const Chip &chip) {
  if (report.spillStoreBytes != 0 || report.spillLoadBytes != 0)
    facts.push_back(
        {"spills",
         llvm::formatv("{0}: {1} bytes stored and {2} loaded", name,
                       report.spillStoreBytes, report.spillLoadBytes)});
  if (report.frameBytes != 0) {
    std::string text = llvm::formatv(
        "{0}: {1} bytes a thread reserve {2:F1} MiB on {3} multiprocessors",
        name, report.frameBytes,
        static_cast<double>(chip.getReservedBytes(report.frameBytes)) /
            (1 << 20),
        chip.multiprocessors);
    if (report.frameBytes <= kDefaultStackBytes)
      text += ", within the default stack";
    if (report.frameBytes > kMaxFrameBytes)
      text += llvm::formatv(", past the limit of {0} bytes", kMaxFrameBytes);
    facts.push_back({"frame", text});
  }
  for (const std::string &notice : report.notices)
    facts.push_back({"ptxas", llvm::formatv("{0}: {1}", name, notice)});
}

void Observer::addLaunch(gpu::LaunchFuncOp launch,
                         const KernelReports &reports) {
  StringRef function = launch->getParentOfType<func::FuncOp>().getName();
  auto owner = owners.find(function);
  if (owner == owners.end())
    return;
  std::vector<Fact> &facts = result.kernels[owner->second];
  if (std::string estimate = std::exchange(estimates[function], {});
      !estimate.empty())
    facts.push_back({"model", estimate});
  StringRef name = launch.getKernelName();
  auto format = [](Value number) -> std::string {
    std::optional<int64_t> constant = number ? getConstantIntValue(number) : 0;
    return constant ? std::to_string(*constant) : "?";
  };
  auto formatCount = [](gpu::KernelDim3 sizes) -> std::string {
    std::optional<SmallVector<int64_t>> all =
        getConstantIntValues(getAsOpFoldResult({sizes.x, sizes.y, sizes.z}));
    return all ? std::to_string(llvm::product_of(*all)) : "?";
  };
  facts.push_back(
      {"launch",
       llvm::formatv("{0}: {1} x {2} threads", name,
                     formatCount(launch.getGridSizeOperandValues()),
                     formatCount(launch.getBlockSizeOperandValues()))});
  if (ScheduleAttr schedule = getSchedule(launch))
    facts.push_back({"", llvm::formatv("{0}", Attribute(schedule))});
  std::string cost =
      format(launch.getDynamicSharedMemorySize()) + " bytes of shared memory";
  auto found = reports.find(name.str());
  if (found == reports.end())
    return facts.push_back({"uses", cost});
  const KernelReport &report = found->second;
  facts.push_back(
      {"uses",
       llvm::formatv("{0} registers, {1}, {2} of local memory, {3} spilled",
                     report.registers, cost, report.frameBytes,
                     report.spillStoreBytes)});
  addConcerns(facts, name, report, chip);
}

FailureOr<Explanation> Observer::finish() {
  KernelReports reports;
  for (auto kernels : module.getOps<gpu::GPUModuleOp>()) {
    FailureOr<std::string> ptx = emitPTX(kernels, chip);
    if (failed(ptx))
      return failure();
    // All else can be said without the toolkit.
    ScopedDiagnosticHandler excuse(module.getContext(), [&](Diagnostic &error) {
      result.notes.push_back("registers are unknown: " + error.str());
    });
    if (FailureOr<KernelReports> own =
            reportOnKernels(*ptx, chip, module.getLoc());
        succeeded(own))
      reports.merge(*own);
  }
  module.walk([&](gpu::LaunchFuncOp launch) { addLaunch(launch, reports); });
  for (const auto &[text, place] : looseNotes)
    if (!claimedNotes.contains(text))
      result.notes.push_back(llvm::formatv("{0} {1}", place, text));
  return std::move(result);
}

FailureOr<Explanation> raddle::explain(ModuleOp module,
                                       const CompileOptions &options) {
  const Chip *chip = findChipOrReport(options.arch, module.getLoc());
  if (!chip)
    return failure();
  Observer observer(module, *chip);
  MLIRContext &context = *module.getContext();
  remark::RemarkCategories categories;
  categories.analysis = "fusion";
  llvm::scope_exit detach([&] { context.setRemarkEngine(nullptr); });
  if (failed(remark::enableOptimizationRemarks(
          context, std::make_unique<Listener>(observer),
          std::make_unique<remark::RemarkEmittingPolicyAll>(), categories)) ||
      failed(runStages(module, kLastKernelStage, options,
                       [&](StringRef stage) { observer.afterStage(stage); })))
    return failure();
  return observer.finish();
}
