#include "raddle/Stages/Input/CheckAttributes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Dialect/UserSchedule.h"
#include "raddle/Core/Sparse/Format.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr StringLiteral kStagedAttr = "raddle.staged";
/// No internal name is this near to one of the user's.
constexpr unsigned kMostTypos = 2;

namespace {
struct UserAttribute {
  StringLiteral name;
  bool (*isOfKind)(Attribute);
  StringLiteral kind;
  bool (*hasEffectOn)(Operation *);
  StringLiteral place;
};
} // namespace

/// The other ops are replaced before kernels are formed, or never join one.
static bool takesSchedule(Operation *op) {
  return isa<linalg::LinalgOp, linalg::SoftmaxOp, tensor::PadOp,
             tensor::ExtractSliceOp, tensor::InsertSliceOp,
             tensor::ExpandShapeOp, tensor::CollapseShapeOp>(op) &&
         !touchesSparse(op);
}

static bool takesAtomics(Operation *op) {
  return isa<memref::AtomicRMWOp>(op) ||
         (isa<linalg::LinalgOp>(op) && touchesSparse(op));
}

constexpr UserAttribute kUserAttributes[] = {
    {kScheduleAttr, [](Attribute value) { return isa<ScheduleAttr>(value); },
     "must be a #raddle.schedule<...>", takesSchedule,
     "a dense linalg op, or a pad, slice or reshape"},
    {kAtomicsAttr, [](Attribute value) { return isa<UnitAttr>(value); },
     "takes no value", takesAtomics, "a linalg op with a sparse operand"},
    {kUncheckedAttr, [](Attribute value) { return isa<UnitAttr>(value); },
     "takes no value",
     [](Operation *op) { return isa<gpu::LaunchOp, gpu::GPUFuncOp>(op); },
     "a gpu.launch or a gpu.func"}};

/// `op` is null for an attribute of an argument or a result.
static LogicalResult check(NamedAttribute attribute, Operation *op,
                           Location loc, bool isStaged) {
  StringRef name = attribute.getName();
  if (!name.starts_with_insensitive("raddle."))
    return success();
  auto getDistance = [&](const UserAttribute &known) {
    return name.edit_distance_insensitive(known.name);
  };
  const UserAttribute &nearest =
      *std::ranges::min_element(kUserAttributes, {}, getDistance);
  if (name != nearest.name) {
    if (isStaged && getDistance(nearest) > kMostTypos)
      return success();
    return emitError(loc) << "'" << name
                          << "' is no attribute that a program may have; the "
                             "nearest is '"
                          << nearest.name << "'";
  }
  if (!nearest.isOfKind(attribute.getValue()))
    return emitError(loc) << "'" << name << "' " << nearest.kind;
  if (!op || (!isStaged && !nearest.hasEffectOn(op)))
    return emitError(loc) << "'" << name << "' does nothing here; it goes on "
                          << nearest.place;
  return success();
}

static LogicalResult checkOp(Operation *op, bool isStaged) {
  auto checkAll = [&](ArrayRef<NamedAttribute> attributes, Operation *owner,
                      Location loc) {
    return llvm::all_of(attributes, [&](NamedAttribute attribute) {
      return succeeded(check(attribute, owner, loc, isStaged));
    });
  };
  Location loc = op->getLoc();
  if (auto function = dyn_cast<FunctionOpInterface>(op)) {
    for (unsigned number : llvm::seq(function.getNumArguments()))
      if (!checkAll(function.getArgAttrs(number), nullptr,
                    function.isExternal()
                        ? loc
                        : function.getArgument(number).getLoc()))
        return failure();
    for (unsigned number : llvm::seq(function.getNumResults()))
      if (!checkAll(function.getResultAttrs(number), nullptr, loc))
        return failure();
  }
  return success(checkAll(op->getRawDictionaryAttrs().getValue(), op, loc));
}

bool raddle::isCompiled(ModuleOp module) {
  return llvm::any_of(module.getOps<gpu::GPUModuleOp>(),
                      [](gpu::GPUModuleOp own) {
                        return !own.getOps<LLVM::LLVMFuncOp>().empty() &&
                               own.getOps<gpu::GPUFuncOp>().empty();
                      });
}

LogicalResult raddle::checkAttributes(ModuleOp module) {
  bool isStaged = module->hasAttr(kStagedAttr) || isCompiled(module);
  if (module
          ->walk<WalkOrder::PreOrder>(
              [&](Operation *op) { return WalkResult(checkOp(op, isStaged)); })
          .wasInterrupted())
    return failure();
  allowInternalAttributes(module);
  return success();
}

void raddle::allowInternalAttributes(ModuleOp module) {
  module->setAttr(kStagedAttr, UnitAttr::get(module.getContext()));
}
