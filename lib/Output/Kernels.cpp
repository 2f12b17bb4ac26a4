#include "raddle/Kernels.h"

#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Dialect/Ops.h"
#include "raddle/Output/PTX/Serialize.h"

using namespace mlir;
using namespace mlir::raddle;

namespace {
class Describer {
public:
  Describer(func::FuncOp entry, Kernels &kernels)
      : entry(entry), symbols(entry->getParentOp()), kernels(kernels) {}

  void visit(func::FuncOp function, bool isConditional);

private:
  Value resolve(Value value) const;
  std::optional<int64_t> findNumber(Value value);
  KernelParameter describeBuffer(Value buffer);
  KernelParameter describe(Value value);
  void addLaunch(gpu::LaunchFuncOp op, bool isConditional);

  func::FuncOp entry;
  SymbolTable symbols;
  Kernels &kernels;
  /// What the calls that are being followed pass.
  DenseMap<Value, Value> passed;
  DenseSet<Operation *> active;
  DenseMap<Value, int64_t> temporaries;
};
} // namespace

/// Through calls, and views that keep the address.
Value Describer::resolve(Value value) const {
  while (true) {
    if (isa<MemRefType>(value.getType()))
      value = getWholeBuffer(value);
    if (!passed.contains(value))
      return value;
    value = passed.at(value);
  }
}

std::optional<int64_t> Describer::findNumber(Value value) {
  std::optional<int64_t> number = getConstantIntValue(resolve(value));
  kernels.isComplete &= number.has_value();
  return number;
}

KernelParameter Describer::describeBuffer(Value buffer) {
  buffer = resolve(buffer);
  if (const auto *argument = llvm::find(entry.getArguments(), buffer);
      argument != entry.getArguments().end())
    return {KernelParameter::Argument, argument->getArgNumber()};
  for (auto exit : entry.getOps<func::ReturnOp>())
    for (OpOperand &result : exit->getOpOperands())
      if (resolve(result.get()) == buffer)
        return {KernelParameter::Result, result.getOperandNumber()};
  if (!buffer.getDefiningOp<gpu::AllocOp>())
    return {KernelParameter::Computed};
  auto [known, isNew] =
      temporaries.try_emplace(buffer, kernels.temporaries.size());
  if (auto type = cast<MemRefType>(buffer.getType()); isNew) {
    kernels.temporaries.emplace_back();
    if (type.hasStaticShape())
      kernels.temporaries.back() =
          type.getNumElements() * getStorageBytes(type.getElementType());
    kernels.isComplete &= type.hasStaticShape();
  }
  return {KernelParameter::Temporary, known->second};
}

KernelParameter Describer::describe(Value value) {
  value = resolve(value);
  Operation *op = value.getDefiningOp();
  if (std::optional<int64_t> known = getConstantIntValue(value))
    return {KernelParameter::Constant, *known};
  if (!op)
    return describeBuffer(value);
  // The number of the first check only tells the checks apart.
  if (auto record = dyn_cast<FailureRecordOp>(op))
    return value == record.getRecord()
               ? KernelParameter{KernelParameter::FailureRecord}
               : KernelParameter{KernelParameter::Constant, 1};
  if (isa<LLVM::IntToPtrOp, arith::IndexCastOp>(op))
    return describe(op->getOperand(0));
  if (isa<memref::ExtractAlignedPointerAsIndexOp>(op))
    return describeBuffer(op->getOperand(0));
  if (auto size = dyn_cast<memref::DimOp>(op);
      size && size.getConstantIndex() &&
      resolve(size.getSource()).getType() == size.getSource().getType())
    if (KernelParameter source = describeBuffer(size.getSource());
        source.kind == KernelParameter::Argument)
      return {KernelParameter::ArgumentSize, source.number,
              *size.getConstantIndex()};
  return {KernelParameter::Computed};
}

void Describer::addLaunch(gpu::LaunchFuncOp op, bool isConditional) {
  KernelLaunch launch{.name = op.getKernelName().str(),
                      .isConditional = isConditional,
                      .op = op};
  for (unsigned dim : {0, 1, 2}) {
    launch.grid[dim] = findNumber(op->getOperand(dim));
    launch.block[dim] = findNumber(op->getOperand(3 + dim));
  }
  Value sharedBytes = op.getDynamicSharedMemorySize();
  launch.sharedBytes = sharedBytes ? findNumber(sharedBytes) : 0;
  for (Value operand : op.getKernelOperands()) {
    KernelParameter &parameter =
        launch.parameters.emplace_back(describe(operand));
    parameter.value = operand;
    parameter.bytes = DataLayout().getTypeSize(operand.getType());
    kernels.isComplete &= parameter.kind != KernelParameter::Computed;
  }
  kernels.isComplete &= !isConditional;
  kernels.launches.push_back(std::move(launch));
}

void Describer::visit(func::FuncOp function, bool isConditional) {
  if (function.isExternal() || !active.insert(function).second) {
    kernels.isComplete = false;
    return;
  }
  function.getBody().walk([&](Operation *op) {
    bool mayNotRun = isConditional || op->getBlock() != &function.front();
    if (auto launch = dyn_cast<gpu::LaunchFuncOp>(op))
      return addLaunch(launch, mayNotRun);
    auto call = dyn_cast<func::CallOp>(op);
    if (!call) {
      kernels.isComplete &=
          isMemoryEffectFree(op) || isa<gpu::AllocOp, gpu::DeallocOp>(op);
      return;
    }
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (!active.contains(callee))
      for (auto [argument, operand] :
           llvm::zip(callee.getArguments(), call.getOperands()))
        passed[argument] = operand;
    visit(callee, mayNotRun);
  });
  active.erase(function);
}

FailureOr<Kernels> raddle::getKernels(ModuleOp module, StringRef function,
                                      bool withCubin) {
  auto holders = module.getOps<gpu::GPUModuleOp>();
  if (!llvm::hasSingleElement(holders) || !module->hasAttr(kTargetAttr) ||
      !(*holders.begin()).getOps<gpu::GPUFuncOp>().empty())
    return emitError(module.getLoc(),
                     "the kernels are those that the 'nvvm' stage leaves");
  auto entry = module.lookupSymbol<func::FuncOp>(function);
  if (!entry)
    return emitError(module.getLoc())
           << "the program defines no function @" << function;

  std::vector<std::vector<std::string>> code;
  if (failed(serializeKernels(module, getChip(module), withCubin, code)))
    return failure();
  Kernels kernels;
  kernels.ptx = code.front().back();
  if (withCubin)
    kernels.cubin = code.front().front();
  Describer(entry, kernels).visit(entry, /*isConditional=*/false);
  // A result that no kernel writes is an argument, or a copy.
  for (auto exit : entry.getOps<func::ReturnOp>())
    kernels.isComplete &= llvm::all_of(exit.getOperands(), [](Value result) {
      return isa<MemRefType>(result.getType()) &&
             getWholeBuffer(result).getDefiningOp<gpu::AllocOp>();
    });
  return kernels;
}
