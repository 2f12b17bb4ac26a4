// Gives each kernel its variants: by size, by alignment, and by index width.

#include "NarrowPositions.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "raddle/Core/Index/PolyEmitter.h"
#include "raddle/Core/Schedule/Limits.h"
#include "raddle/Stages/Scheduled/Heuristics.h"
#include "raddle/Stages/Scheduled/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_CHOOSESCHEDULES
#include "raddle/Stages/Scheduled/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

namespace {
struct Variant {
  Choice choice;
  Divisors divisors;
  int64_t indexBits;
};
} // namespace

static SmallVector<Variant> chooseVariants(func::FuncOp kernel,
                                           Formula &formula, Bounds fits32Bits,
                                           const Chip &chip, bool allowTF32) {
  ScheduleAttr preset = getSchedule(kernel);
  SmallVector<Variant> variants;
  auto getChoices = [&](const Divisors &divisors) {
    Accesses accesses = assuming(formula, divisors);
    Problem problem{formula, accesses, chip, allowTF32,
                    /*isFallback=*/!variants.empty()};
    Choices choices = choose(problem);
    if (!preset)
      return choices;
    // Only a row or a head that outgrows its tile, or a stencil with fewer rows
    // than its tile, leaves the preset schedule.
    Choice wanted = Choice::of(preset);
    if (formula.products && formula.products->attention)
      for (Axis axis : formula.products->getHeadAxes())
        problem.require(wanted, problem.getExtent(axis), wanted.getSize(axis));
    if (wanted.resident && wanted.route == Route::Reduce)
      problem.require(wanted, problem.getExtent(Column), wanted.tile[1]);
    if (formula.repeatedLoads != 0 && wanted.tile[0] > 1)
      problem.require(wanted, wanted.tile[0], problem.getExtent(Row));
    return Choices{wanted, choices.back()};
  };
  if (preset && preset.getIndexBits() == 64)
    fits32Bits.requireNonNegative(-1, formula.space);
  auto add = [&](const Divisors &divisors) {
    for (Choice &choice : getChoices(divisors)) {
      bool isLast = choice.condition.isAlways();
      if (!fits32Bits.isNever())
        choice.condition.intersect(fits32Bits);
      if (!choice.condition.isNever())
        variants.push_back({choice, divisors, fits32Bits.isNever() ? 64 : 32});
      if (isLast)
        break;
    }
  };
  if (Divisors divisors = findUsefulDivisors(formula); !divisors.empty())
    add(divisors);
  add({});

  if (!variants.back().choice.condition.isAlways()) {
    Variant huge = variants.back();
    huge.choice.condition = {};
    huge.indexBits = 64;
    // Without boxes there is nothing to share.
    huge.choice.cluster = 1;
    variants.push_back(huge);
  }
  return variants;
}

static void applyVariant(func::FuncOp kernel, const Variant &variant,
                         const Sizes &sizes) {
  kernel->setAttr(kScheduleAttr, variant.choice.toAttr(kernel.getContext(),
                                                       variant.indexBits));
  std::map<unsigned, SmallVector<int64_t>> byArgument;
  for (auto [leaf, divisor] : variant.divisors) {
    const Sizes::Source &source = sizes.getSources().at(leaf);
    auto type = dyn_cast<RankedTensorType>(source.value.getType());
    SmallVector<int64_t> &divisors =
        byArgument[cast<BlockArgument>(source.value).getArgNumber()];
    divisors.resize(type ? type.getRank() : 1, 1);
    divisors[source.dim] = divisor;
  }
  for (const auto &[number, divisors] : byArgument)
    kernel.setArgAttr(number, kMultipleOfAttr,
                      DenseI64ArrayAttr::get(kernel.getContext(), divisors));
}

/// Clones the kernel for each variant, and makes it call the first that
/// applies.
static void dispatch(func::FuncOp kernel, ArrayRef<Variant> variants,
                     Formula &formula, const NarrowPositions &narrow,
                     SymbolTable &symbols) {
  SmallVector<func::FuncOp> clones;
  for (auto [number, variant] : llvm::enumerate(variants)) {
    func::FuncOp clone = clones.emplace_back(kernel.clone());
    clone.setName((kernel.getName() + "_v" + Twine(number)).str());
    applyVariant(clone, variant, formula.sizes);
    symbols.insert(clone, Block::iterator(kernel));
  }
  while (!kernel.front().empty())
    kernel.front().back().erase();
  kernel->removeAttr(kScheduleAttr);

  auto b = ImplicitLocOpBuilder::atBlockEnd(kernel.getLoc(), &kernel.front());
  PolyEmitter emitter(b, formula.space, b.getIndexType(),
                      [&](AtomId leaf) { return narrow.emitLeaf(b, leaf); });
  auto finish = [&](ValueRange results) {
    if (b.getBlock() == &kernel.front())
      func::ReturnOp::create(b, results);
    else
      scf::YieldOp::create(b, results);
  };
  for (auto [variant, clone] : llvm::zip(variants.drop_back(), clones)) {
    Bounds condition = variant.choice.condition;
    for (auto [leaf, divisor] : variant.divisors)
      condition.requireNonNegative(
          formula.space.mod(Poly::of(leaf), divisor) * -1, formula.space);
    auto branch =
        scf::IfOp::create(b, kernel.getResultTypes(), emitter.emit(condition),
                          /*withElseRegion=*/true);
    finish(branch.getResults());
    b.setInsertionPointToStart(branch.thenBlock());
    finish(func::CallOp::create(b, clone, kernel.getArguments()).getResults());
    b.setInsertionPointToStart(branch.elseBlock());
  }
  finish(func::CallOp::create(b, clones.back(), kernel.getArguments())
             .getResults());
}

namespace {
struct ChooseSchedulesPass
    : raddle::impl::ChooseSchedulesBase<ChooseSchedulesPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const Chip &chip = getChip(getOperation());
    SymbolTable symbols(module);
    for (func::FuncOp kernel : llvm::to_vector(module.getOps<func::FuncOp>())) {
      ScheduleAttr preset = getSchedule(kernel);
      if (!isFusedKernel(kernel) || isOnPlainRoute(kernel))
        continue;
      Formula formula(kernel);
      if (formula.domain->getKind() == LoopNest::Contraction &&
          !formula.products) {
        emitError(kernel.getLoc(),
                  "an operand holds a reduction, and is not the "
                  "weights of attention");
        return signalPassFailure();
      }
      if (preset) {
        Accesses accesses(formula);
        std::string excess = findExcess(Choice::of(preset),
                                        {formula, accesses, chip, allowTF32});
        if (!excess.empty()) {
          emitError(kernel.getLoc())
              << "cannot apply " << preset << ": " << excess;
          return signalPassFailure();
        }
      }
      NarrowPositions narrow(kernel, formula);
      SmallVector<Variant> variants = chooseVariants(
          kernel, formula, narrow.getCondition(), chip, allowTF32);
      if (variants.size() == 1)
        applyVariant(kernel, variants.front(), formula.sizes);
      else
        dispatch(kernel, variants, formula, narrow, symbols);
    }
  }
};
} // namespace
