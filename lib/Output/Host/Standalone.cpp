// Host code that carries its messages and weights itself, in place of tables.

#include "HostLowering.h"

#include "mlir/Conversion/GPUCommon/GPUCommonPass.h"
#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "raddle/Core/Dialect/Ops.h"
#include "raddle/Output/Host/OwnNames.h"
#include "raddle/Output/Host/Standalone.h"
#include "raddle/Output/PTX/Serialize.h"

using namespace mlir;
using namespace mlir::raddle;
using raddle_runtime::Space;

namespace {
/// Calls gpu-runtime/StandaloneCalls.cpp.
class StandaloneCalls : public RuntimeCalls {
public:
  StandaloneCalls(ModuleOp module, HostTables &tables, bool sharesHostMemory)
      : RuntimeCalls(module, tables), sharesHostMemory(sharesHostMemory) {}

  Value call(OpBuilder &builder, Location loc, StringRef name,
             ValueRange arguments, Type resultType) override {
    std::string own = name.consume_front("raddleRt") ? "raddleStandalone" : "";
    return RuntimeCalls::call(builder, loc, own + name.str(), arguments,
                              resultType);
  }
  Value addSite(OpBuilder &builder, Location loc, StringRef message) override {
    return addBytes(builder, loc, describe(loc, message));
  }
  Space getHome(BaseMemRefType type) const override {
    return sharesHostMemory && getSpace(type) == Space::Host ? Space::Managed
                                                             : getSpace(type);
  }
  Value getGlobal(OpBuilder &builder, Location loc, int32_t index) override;
  void populatePatterns(LLVMTypeConverter &converter,
                        RewritePatternSet &patterns,
                        ConversionTarget &target) override;

  /// The start of an error's line, with a null behind it.
  static std::string describe(Location loc, StringRef message) {
    return formatSite(loc) +
           "error: " + (message.empty() ? "" : "run-time check failed: ") +
           message.str() + '\0';
  }
  /// The address of a constant.
  Value addBytes(OpBuilder &builder, Location loc, StringRef bytes);

private:
  LLVM::GlobalOp addGlobal(Type type, Attribute value);

  bool sharesHostMemory;
  unsigned count = 0;
  DenseMap<Attribute, LLVM::GlobalOp> constants;
  DenseMap<int32_t, LLVM::GlobalOp> cells;
};

template <typename Op>
struct StandalonePattern : ConvertOpToLLVMPattern<Op> {
  StandalonePattern(const LLVMTypeConverter &converter,
                    StandaloneCalls &runtime)
      : ConvertOpToLLVMPattern<Op>(converter, /*benefit=*/3), runtime(runtime) {
  }

  StandaloneCalls &runtime;
};

/// Upstream's translation to LLVM IR loads the binary, and launches from it.
struct LowerLaunch : StandalonePattern<gpu::LaunchFuncOp> {
  using StandalonePattern::StandalonePattern;

  LogicalResult
  matchAndRewrite(gpu::LaunchFuncOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Location loc = op.getLoc();
    SmallVector<Value> arguments = getTypeConverter()->promoteOperands(
        loc, op.getKernelOperands(), adaptor.getKernelOperands(), rewriter);
    Value stream =
        runtime.call(rewriter, loc, "raddleRtGetStream", {}, getPtrType());
    std::optional<gpu::KernelDim3> cluster;
    if (op.hasClusterSize())
      cluster = {adaptor.getClusterSizeX(), adaptor.getClusterSizeY(),
                 adaptor.getClusterSizeZ()};
    // It puts the arguments on the stack where it stands, also in a loop.
    Value stack = LLVM::StackSaveOp::create(rewriter, loc, getPtrType());
    gpu::LaunchFuncOp::create(rewriter, loc, op.getKernel(),
                              {adaptor.getGridSizeX(), adaptor.getGridSizeY(),
                               adaptor.getGridSizeZ()},
                              {adaptor.getBlockSizeX(), adaptor.getBlockSizeY(),
                               adaptor.getBlockSizeZ()},
                              adaptor.getDynamicSharedMemorySize(), arguments,
                              stream, cluster);
    rewriter.replaceOpWithNewOp<LLVM::StackRestoreOp>(op, stack);
    return success();
  }
};

struct LowerFailureRecord : StandalonePattern<FailureRecordOp> {
  using StandalonePattern::StandalonePattern;

  LogicalResult
  matchAndRewrite(FailureRecordOp op, OpAdaptor /*adaptor*/,
                  ConversionPatternRewriter &rewriter) const override {
    Location loc = op.getLoc();
    std::string messages;
    for (auto [place, message] :
         llvm::zip_equal(op.getPlaces().getAsRange<LocationAttr>(),
                         op.getMessages().getAsValueRange<StringAttr>()))
      messages += StandaloneCalls::describe(
          place, message.take_until([](char c) { return c == 0; }));
    Value record = runtime.call(rewriter, loc, "raddleRtGetFailureRecord",
                                runtime.addSite(rewriter, loc, {}),
                                op.getRecord().getType());
    Value count = LLVM::ConstantOp::create(rewriter, loc, rewriter.getI64Type(),
                                           op.getMessages().size());
    Value first =
        runtime.call(rewriter, loc, "raddleRtNumberChecks",
                     {runtime.addBytes(rewriter, loc, messages), count},
                     rewriter.getI32Type());
    rewriter.replaceOp(op, {record, first});
    return success();
  }
};
} // namespace

LLVM::GlobalOp StandaloneCalls::addGlobal(Type type, Attribute value) {
  auto atTop = OpBuilder::atBlockBegin(module.getBody());
  return LLVM::GlobalOp::create(atTop, module.getLoc(), type,
                                /*isConstant=*/isa<StringAttr>(value),
                                LLVM::Linkage::Private,
                                "raddle.data." + std::to_string(count++), value,
                                /*alignment=*/8);
}

Value StandaloneCalls::addBytes(OpBuilder &builder, Location loc,
                                StringRef bytes) {
  StringAttr value =
      builder.getStringAttr(bytes.empty() ? StringRef("", 1) : bytes);
  LLVM::GlobalOp &global = constants[value];
  if (!global)
    global = addGlobal(
        LLVM::LLVMArrayType::get(builder.getI8Type(), value.size()), value);
  return LLVM::AddressOfOp::create(builder, loc, global);
}

Value StandaloneCalls::getGlobal(OpBuilder &builder, Location loc,
                                 int32_t index) {
  const raddle_runtime::ProgramTables::Global &global =
      tables.program.globals[index];
  LLVM::GlobalOp &cell = cells[index];
  if (!cell)
    cell = addGlobal(builder.getI64Type(), builder.getI64IntegerAttr(0));
  auto number = [&](int64_t value, unsigned bits = 64) -> Value {
    return LLVM::ConstantOp::create(builder, loc, builder.getIntegerType(bits),
                                    value);
  };
  StringRef places(reinterpret_cast<const char *>(global.places.data()),
                   global.places.size() * sizeof(size_t));
  return call(
      builder, loc, "raddleRtGetGlobal",
      {addSite(builder, loc, {}), LLVM::AddressOfOp::create(builder, loc, cell),
       number(static_cast<int64_t>(global.space), 32), number(global.bytes),
       addBytes(builder, loc, global.contents), number(global.contents.size()),
       addBytes(builder, loc, places), number(global.places.size())},
      builder.getType<LLVM::LLVMPointerType>());
}

void StandaloneCalls::populatePatterns(LLVMTypeConverter &converter,
                                       RewritePatternSet &patterns,
                                       ConversionTarget &target) {
  patterns.add<LowerFailureRecord, LowerLaunch>(converter, *this);
  // For what only the runner's tests have, such as gpu.host_register.
  populateGpuToLLVMConversionPatterns(converter, patterns);
  target.addLegalOp<gpu::BinaryOp>();
  target.addDynamicallyLegalOp<gpu::LaunchFuncOp>(
      [&](Operation *op) { return converter.isLegal(op); });
}

/// PTX, which the driver compiles and the simulator runs.
static LogicalResult embedPTX(gpu::GPUModuleOp kernels) {
  const Chip &chip = getChip(kernels->getParentOfType<ModuleOp>());
  FailureOr<std::string> ptx = emitPTX(kernels, chip);
  if (failed(ptx))
    return failure();
  ImplicitLocOpBuilder builder(kernels.getLoc(), kernels);
  constexpr int kOptimizationLevel = 4;
  auto object = builder.getAttr<gpu::ObjectAttr>(
      NVVM::NVVMTargetAttr::get(builder.getContext(), /*optLevel=*/3, kTriple,
                                chip.name),
      gpu::CompilationTarget::Assembly, builder.getStringAttr(*ptx),
      builder.getDictionaryAttr(builder.getNamedAttr(
          "O", builder.getI32IntegerAttr(kOptimizationLevel))),
      gpu::KernelTableAttr());
  gpu::BinaryOp::create(builder, kernels.getName(), Attribute(),
                        ArrayRef<Attribute>(object));
  return success();
}

/// A tool that does not know Raddle's dialect could not read them.
static void dropOwnAttributes(Operation *op) {
  for (NamedAttribute attribute : llvm::to_vector(op->getDiscardableAttrs()))
    if (attribute.getName().strref().starts_with("raddle."))
      op->removeDiscardableAttr(attribute.getName());
}

LogicalResult raddle::lowerToStandalone(ModuleOp module,
                                        bool sharesHostMemory) {
  for (auto kernels : llvm::to_vector(module.getOps<gpu::GPUModuleOp>())) {
    // Loading an empty one would need a device.
    if (!kernels.getBody()->empty() && failed(embedPTX(kernels)))
      return failure();
    kernels.erase();
  }
  module.walk(dropOwnAttributes);
  prefixDefinedFunctions(module, /*keepPublic=*/true);
  HostTables tables;
  StandaloneCalls runtime(module, tables, sharesHostMemory);
  return lowerFunctions(module, /*entries=*/{}, runtime);
}

namespace {
struct ConvertToLLVM : PassWrapper<ConvertToLLVM, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ConvertToLLVM)

  StringRef getArgument() const override { return "raddle-convert-to-llvm"; }
  StringRef getDescription() const override {
    return "Embed the kernels' PTX, and lower the host code";
  }
  // Those of the passes that it runs too.
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<affine::AffineDialect, arith::ArithDialect,
                    cf::ControlFlowDialect, func::FuncDialect, gpu::GPUDialect,
                    LLVM::LLVMDialect, math::MathDialect, memref::MemRefDialect,
                    NVVM::NVVMDialect, scf::SCFDialect, tensor::TensorDialect,
                    ub::UBDialect, vector::VectorDialect>();
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    bool hasKernels =
        llvm::any_of(module.getOps<gpu::GPUModuleOp>(),
                     [](auto own) { return !own.getBody()->empty(); });
    for (auto function : module.getOps<func::FuncOp>())
      if (function.isPublic() && hasKernels)
        for (auto exit : function.getOps<func::ReturnOp>()) {
          OpBuilder builder(exit);
          gpu::WaitOp::create(builder, exit.getLoc(), Type(), ValueRange());
        }
    if (failed(lowerToStandalone(module, /*sharesHostMemory=*/false)))
      signalPassFailure();
  }
};
} // namespace

std::unique_ptr<Pass> raddle::createConvertToLLVM() {
  return std::make_unique<ConvertToLLVM>();
}
