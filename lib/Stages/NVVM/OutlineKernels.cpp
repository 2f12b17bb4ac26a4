// Moves launch bodies into one gpu.module. Upstream's outliner clones each body
// twice and makes a module, and so a run of LLVM and of ptxas, for each.

#include "SpillOperands.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Transforms/RegionUtils.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Stages/NVVM/Passes.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_OUTLINEKERNELS
#include "raddle/Stages/NVVM/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

/// Starting with a letter keeps a name apart from the toolkit's and our own.
static std::string spellForPTX(StringRef name) {
  std::string result = name.empty() || !llvm::isAlpha(name[0]) ? "kernel_" : "";
  for (char c : name)
    result += llvm::isAlnum(c) ? c : '_';
  return result;
}

/// Replaces the arguments of a launch's body with the ops that read them.
static void replaceLaunchArguments(gpu::LaunchOp launch, OpBuilder &builder) {
  auto replace = [&](gpu::KernelDim3 values, auto tag) {
    gpu::Dimension dimensions[] = {gpu::Dimension::x, gpu::Dimension::y,
                                   gpu::Dimension::z};
    Value arguments[] = {values.x, values.y, values.z};
    for (auto [argument, dimension] : llvm::zip(arguments, dimensions))
      if (!argument.use_empty())
        argument.replaceAllUsesWith(
            decltype(tag)::create(builder, launch.getLoc(), dimension));
  };
  replace(launch.getBlockIds(), gpu::BlockIdOp());
  replace(launch.getThreadIds(), gpu::ThreadIdOp());
  replace(launch.getGridSize(), gpu::GridDimOp());
  replace(launch.getBlockSize(), gpu::BlockDimOp());
  if (launch.hasClusterSize()) {
    replace(*launch.getClusterIds(), gpu::ClusterIdOp());
    replace(*launch.getClusterSize(), gpu::ClusterDimBlocksOp());
  }
}

/// Copies outer constants into the body, and returns the other outer values.
static SmallVector<Value> sinkConstants(Region &body, OpBuilder &builder) {
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(body, captured);
  SmallVector<Value> operands;
  for (Value value : captured) {
    Operation *definition = value.getDefiningOp();
    if (!definition || !definition->hasTrait<OpTrait::ConstantLike>()) {
      operands.push_back(value);
      continue;
    }
    replaceAllUsesInRegionWith(value, builder.clone(*definition)->getResult(0),
                               body);
    if (definition->use_empty())
      definition->erase();
  }
  return operands;
}

static void sinkAddresses(gpu::LaunchOp launch) {
  auto builder = OpBuilder::atBlockBegin(&launch.getBody().front());
  visitUsedValuesDefinedAbove(launch.getBody(), [&](OpOperand *use) {
    if (auto address = use->get().getDefiningOp<LLVM::AddressOfOp>())
      use->set(builder.clone(*address)->getResult(0));
  });
}

/// Gives the kernels the user's functions and globals that they name.
static void moveSymbols(ModuleOp module, ArrayRef<gpu::LaunchOp> launches,
                        SymbolTable &kernels) {
  SetVector<Operation *> users(launches.begin(), launches.end());
  for (size_t next = 0; next < users.size(); ++next)
    users[next]->walk([&](Operation *op) {
      if (isa<func::CallOp, LLVM::AddressOfOp, LLVM::CallOp>(op))
        op->getAttrDictionary().walk([&](FlatSymbolRefAttr name) {
          users.insert(module.lookupSymbol(name));
        });
    });
  for (Operation *symbol : llvm::drop_begin(users, launches.size())) {
    kernels.insert(symbol->clone());
    if (!isa<func::FuncOp>(symbol))
      symbol->erase();
  }
}

static LogicalResult outline(gpu::LaunchOp launch, SymbolTable &kernels) {
  Location loc = launch.getLoc();
  Region &body = launch.getBody();
  gpu::KernelDim3 block = launch.getBlockSizeOperandValues();
  std::optional<SmallVector<int64_t>> threads =
      getConstantIntValues(getAsOpFoldResult({block.x, block.y, block.z}));
  if (launch.getAsyncToken() ||
      body.getNumArguments() != launch.getNumConfigRegionAttributes())
    return emitError(loc, "a launch that is asynchronous or declares buffers "
                          "must pass through the input stage");
  std::optional<SmallVector<int64_t>> cluster;
  if (std::optional<gpu::KernelDim3> sizes =
          launch.getClusterSizeOperandValues()) {
    cluster =
        getConstantIntValues(getAsOpFoldResult({sizes->x, sizes->y, sizes->z}));
    if (!cluster)
      return emitError(loc, "a launch's cluster size must be constant");
    if (getChip(launch->getParentOfType<ModuleOp>()).capability < 90)
      return emitError(loc, "clusters need sm_90 or later");
  }

  auto builder = OpBuilder::atBlockBegin(&body.front());
  replaceLaunchArguments(launch, builder);
  SmallVector<Value> operands =
      spillOperands(launch, sinkConstants(body, builder));
  body.front().eraseArguments(0, body.getNumArguments());
  for (Value operand : operands)
    replaceAllUsesInRegionWith(
        operand, body.addArgument(operand.getType(), operand.getLoc()), body);
  for (auto end :
       llvm::make_early_inc_range(body.getOps<gpu::TerminatorOp>())) {
    builder.setInsertionPoint(end);
    gpu::ReturnOp::create(builder, end.getLoc());
    end.erase();
  }

  builder.clearInsertionPoint();
  auto kernel = gpu::GPUFuncOp::create(
      builder, loc, spellForPTX(launch.getFunction().value_or("kernel")),
      builder.getFunctionType(body.getArgumentTypes(), {}));
  kernel.getBody().takeBody(body);
  kernel->setAttr(gpu::GPUDialect::getKernelFuncAttrName(),
                  builder.getUnitAttr());
  auto setSizes = [&](StringRef name, ArrayRef<int64_t> sizes) {
    kernel->setAttr(
        name, builder.getDenseI32ArrayAttr(llvm::to_vector_of<int32_t>(sizes)));
  };
  if (threads && !launch->hasAttr(NVVM::NVVMDialect::getMaxntidAttrName()))
    setSizes(NVVM::NVVMDialect::getReqntidAttrName(), *threads);
  for (NamedAttribute attribute : launch->getDiscardableAttrs())
    if (isa_and_present<NVVM::NVVMDialect>(attribute.getNameDialect()))
      kernel->setAttr(attribute.getName(), attribute.getValue());
  ScheduleAttr schedule = getSchedule(launch);
  if (schedule && schedule.countClusterBlocks() > 1)
    cluster = {schedule.countClusterBlocks(), 1, 1};
  if (cluster)
    setSizes(NVVM::NVVMDialect::getClusterDimAttrName(), *cluster);
  kernels.insert(kernel);

  builder.setInsertionPoint(launch);
  auto call = gpu::LaunchFuncOp::create(
      builder, loc, kernel, launch.getGridSizeOperandValues(), block,
      launch.getDynamicSharedMemorySize(), operands);
  if (schedule)
    call->setAttr(kScheduleAttr, schedule);
  if (Attribute early = launch->getAttr(kEarlyAttr))
    call->setAttr(kEarlyAttr, early);
  launch.erase();
  return success();
}

namespace {
struct OutlineKernels : raddle::impl::OutlineKernelsBase<OutlineKernels> {
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    registry.insert<arith::ArithDialect, memref::MemRefDialect>();
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const Chip &chip = getChip(getOperation());

    SmallVector<gpu::LaunchOp> launches;
    module.walk<WalkOrder::PreOrder>([&](gpu::LaunchOp launch) {
      launches.push_back(launch);
      return WalkResult::skip();
    });

    OpBuilder builder(&getContext());
    auto kernels =
        gpu::GPUModuleOp::create(builder, module.getLoc(), "kernels");
    for (gpu::LaunchOp launch : launches)
      if (auto needed = launch->getAttrOfType<IntegerAttr>(kPTXVersionAttr);
          needed && needed.getInt() > chip.getPTXVersion(kernels))
        kernels->setAttr(kPTXVersionAttr, needed);
    kernels.setTargetsAttr(builder.getArrayAttr(
        NVVM::NVVMTargetAttr::get(&getContext(), /*optLevel=*/2, kTriple,
                                  chip.name, chip.getFeatures(kernels))));
    kernels->setAttr(LLVM::LLVMDialect::getDataLayoutAttrName(),
                     builder.getStringAttr(kDataLayout));
    SymbolTable(module).insert(kernels);
    module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                    builder.getUnitAttr());

    SymbolTable names(kernels);
    for (gpu::LaunchOp launch : launches)
      sinkAddresses(launch);
    // Outlining leaves them behind in the kernels' callers.
    module.walk([](LLVM::AddressOfOp op) {
      if (op->use_empty())
        op.erase();
    });
    moveSymbols(module, launches, names);
    for (gpu::LaunchOp launch : launches)
      if (failed(outline(launch, names)))
        return signalPassFailure();
  }
};
} // namespace
