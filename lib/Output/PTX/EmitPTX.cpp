// Translates kernels to LLVM IR, links libdevice, optimises, and runs the NVPTX
// back end. Upstream's serializer loads all of libdevice, runs all of -O3, and
// leaves a function unresolved in silence if it finds no toolkit.

#include "Toolkit.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "raddle/Output/PTX/LineInfo.h"
#include "raddle/Output/PTX/Serialize.h"
#include "llvm-c/Target.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/IPO/Internalize.h"

using namespace mlir;
using namespace mlir::raddle;

/// Settles libdevice's questions about the chip before its code is multiplied.
constexpr StringLiteral kInlineLibdevice =
    "nvvm-reflect,always-inline,globaldce";

/// Tiles arrive unrolled and vectorised, with their addresses worked out. What
/// is left is to fold, share and hoist.
constexpr StringLiteral kOptimize =
    "function(nvvm-intr-range,sroa,early-cse,simplifycfg,"
    "instcombine<no-verify-fixpoint>,"
    "loop-mssa(licm<no-allowspeculation>,loop-rotate,licm<allowspeculation>),"
    "early-cse,simplifycfg,adce)";

static const llvm::Target &loadBackEnd() {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  // This global option is LLVM's only way to 32-bit shared addresses.
  *static_cast<llvm::cl::opt<bool> *>(
      llvm::cl::getRegisteredOptions().lookup("nvptx-short-ptr")) = true;
  std::string error;
  return *llvm::TargetRegistry::lookupTarget(llvm::Triple(kTriple), error);
}

static std::unique_ptr<llvm::TargetMachine> createMachine(const Chip &chip,
                                                          Operation *kernels) {
  static const llvm::Target &target = loadBackEnd();
  return std::unique_ptr<llvm::TargetMachine>(target.createTargetMachine(
      llvm::Triple(kTriple), chip.name, chip.getFeatures(kernels), {},
      std::nullopt, std::nullopt, llvm::CodeGenOptLevel::Default));
}

static void runPasses(llvm::Module &module, llvm::TargetMachine &machine,
                      StringRef pipeline) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager cycles;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(cycles);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, cycles, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);
}

/// From sm_90 on, the back end takes a true `i1` to +1 in `bf16`. The optimiser
/// makes such casts out of wider ones, so they are replaced after it.
static void expandSignedFlags(llvm::Module &module) {
  for (llvm::Function &function : module)
    for (llvm::Instruction &op :
         llvm::make_early_inc_range(llvm::instructions(function))) {
      auto *cast = dyn_cast<llvm::SIToFPInst>(&op);
      if (!cast || !cast->getSrcTy()->isIntOrIntVectorTy(1))
        continue;
      cast->replaceAllUsesWith(llvm::SelectInst::Create(
          cast->getOperand(0), llvm::ConstantFP::get(cast->getType(), -1.0),
          llvm::ConstantFP::getZero(cast->getType()), "", cast->getIterator()));
      cast->eraseFromParent();
    }
}

/// The back end would fuse a product with each sum that reads it, and round it
/// for its other readers. Only now does it show which have several: the
/// optimiser sees through memory, branches and selects.
static void roundSharedProducts(llvm::Module &module) {
  for (llvm::Function &function : module)
    for (llvm::Instruction &op : llvm::instructions(function)) {
      if (op.getOpcode() != llvm::Instruction::FMul)
        continue;
      llvm::Value *value = &op;
      while (value->hasOneUse() && isa<llvm::UnaryOperator>(value->user_back()))
        value = value->user_back();
      if (!value->hasOneUse())
        op.setHasAllowContract(false);
    }
}

/// Whether `min` or `max` gives what `select` does, whatever the signs of
/// zeros.
static bool agreesOnZeros(llvm::SelectInst &select, llvm::FCmpInst &compare) {
  auto *constant = dyn_cast<llvm::ConstantFP>(compare.getOperand(1));
  if (!constant || !constant->isZero())
    return constant != nullptr;
  auto picksConstant = [&](const APFloat &x) {
    bool holds = llvm::FCmpInst::compare(x, constant->getValueAPF(),
                                         compare.getPredicate());
    return holds == (select.getTrueValue() != compare.getOperand(0));
  };
  const APFloat &zero = constant->getValueAPF();
  bool isMinimum = picksConstant(APFloat::getOne(zero.getSemantics()));
  return picksConstant(zero) == (isMinimum == zero.isNegative());
}

/// The back end makes `x < 0 ? x : 0` a `min`, which gives -0 for -0. It does
/// not look through a freeze.
static void keepSignsOfZeros(llvm::Module &module) {
  for (llvm::Function &function : module)
    for (llvm::Instruction &op : llvm::instructions(function)) {
      auto *select = dyn_cast<llvm::SelectInst>(&op);
      auto *compare =
          select ? dyn_cast<llvm::FCmpInst>(select->getCondition()) : nullptr;
      if (compare && select->getType()->isFPOrFPVectorTy() &&
          !agreesOnZeros(*select, *compare))
        select->setCondition(
            new llvm::FreezeInst(compare, "", select->getIterator()));
    }
}

/// The back end makes `n < 64 ? x << n : 0` a bare shift, which sees only the
/// low 32 bits of `n`. A masked count does not match.
static void keepShiftGuards(llvm::Module &module) {
  for (llvm::Function &function : module)
    for (llvm::Instruction &op : llvm::instructions(function))
      if (op.isLogicalShift() && op.getType()->isIntOrIntVectorTy(64) &&
          !isa<llvm::Constant>(op.getOperand(1)) &&
          llvm::any_of(op.users(), llvm::IsaPred<llvm::SelectInst>))
        op.setOperand(1, llvm::BinaryOperator::CreateAnd(
                             op.getOperand(1),
                             llvm::ConstantInt::get(op.getType(), 63), "",
                             op.getIterator()));
}

/// Returns a function that is called, and that neither the module, the back end
/// nor the driver defines.
static const llvm::Function *findUnresolved(const llvm::Module &module) {
  for (const llvm::Function &function : module)
    if (function.isDeclaration() && !function.isIntrinsic() &&
        !function.use_empty() &&
        !llvm::is_contained({"__assertfail", "vprintf"}, function.getName()))
      return &function;
  return nullptr;
}

static LogicalResult linkLibdevice(llvm::Module &module,
                                   llvm::TargetMachine &machine, Location loc) {
  FailureOr<std::string> path =
      findInToolkit("nvvm/libdevice/libdevice.10.bc", loc);
  if (failed(path))
    return failure();
  llvm::SMDiagnostic error;
  std::unique_ptr<llvm::Module> library =
      llvm::getLazyIRFileModule(*path, error, module.getContext());
  if (!library)
    return emitError(loc) << "cannot read " << *path << ": "
                          << error.getMessage().str();
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());

  auto hideLinked = [](llvm::Module &linked, const llvm::StringSet<> &names) {
    llvm::internalizeModule(linked, [&](const llvm::GlobalValue &value) {
      return !names.contains(value.getName());
    });
  };
  if (llvm::Linker::linkModules(module, std::move(library),
                                llvm::Linker::LinkOnlyNeeded, hideLinked))
    return emitError(loc) << "cannot link " << *path;
  runPasses(module, machine, kInlineLibdevice);
  return success();
}

namespace {
/// Turns LLVM's errors into ours. By default they end the process.
struct ErrorForwarder : llvm::DiagnosticHandler {
  explicit ErrorForwarder(Location loc) : loc(loc) {}

  bool handleDiagnostics(const llvm::DiagnosticInfo &info) override {
    if (info.getSeverity() == llvm::DS_Error) {
      std::string message;
      llvm::raw_string_ostream stream(message);
      llvm::DiagnosticPrinterRawOStream printer(stream);
      info.print(printer);
      emitError(loc) << "cannot generate PTX: " << message;
    }
    return true;
  }

  Location loc;
};

/// Keeps the back end from working out addresses a second time. That would
/// take most of its time, and add instructions to a matmul's loop.
struct PassFilter : llvm::OptPassGate {
  bool shouldRunPass(StringRef name, StringRef /*unit*/) const override {
    return !llvm::is_contained(
        {"slsr", "nary-reassociate", "Loop Strength Reduction"}, name);
  }
  bool isEnabled() const override { return true; }
};
} // namespace

FailureOr<std::string> raddle::emitPTX(gpu::GPUModuleOp module,
                                       const Chip &chip) {
  Location loc = module.getLoc();
  OwningOpRef<ModuleOp> withLines = copyWithLineInfo(module);
  if (withLines)
    module = *withLines->getOps<gpu::GPUModuleOp>().begin();
  std::unique_ptr<llvm::TargetMachine> machine = createMachine(chip, module);
  PassFilter filter;
  llvm::LLVMContext context;
  context.setOptPassGate(filter);
  context.setDiscardValueNames(true);
  context.setDiagnosticHandler(std::make_unique<ErrorForwarder>(loc));
  std::unique_ptr<llvm::Module> code =
      translateModuleToLLVMIR(module, context, "kernels");
  if (!code)
    return failure();
  code->setTargetTriple(machine->getTargetTriple());
  code->setDataLayout(machine->createDataLayout());

  if (findUnresolved(*code) && failed(linkLibdevice(*code, *machine, loc)))
    return failure();
  if (const llvm::Function *function = findUnresolved(*code))
    return emitError(loc) << "a kernel calls '" << function->getName().str()
                          << "', which libdevice does not define";
  runPasses(*code, *machine, kOptimize);
  expandSignedFlags(*code);
  roundSharedProducts(*code);
  keepSignsOfZeros(*code);
  keepShiftGuards(*code);

  SmallString<0> ptx;
  llvm::raw_svector_ostream stream(ptx);
  llvm::legacy::PassManager backEnd;
  if (machine->addPassesToEmitFile(backEnd, stream, nullptr,
                                   llvm::CodeGenFileType::AssemblyFile))
    return emitError(loc, "this LLVM cannot print PTX");
  backEnd.run(*code);
  if (context.getDiagHandlerPtr()->HasErrors)
    return failure();
  return respellFileNames(ptx);
}
