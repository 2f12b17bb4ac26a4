#include "raddle/Stages/Scheduled/Candidates.h"

#include "raddle/Core/Schedule/Limits.h"
#include "raddle/Core/Schedule/Resources.h"
#include "raddle/Stages/Scheduled/Heuristics.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr size_t kMaxCandidates = 32;

/// Whether it loads anything that is no operand of a product.
static bool fetchesAhead(const Problem &problem) {
  return llvm::any_of(
      problem.formula.collect(Node::Load), [&](const Node *load) {
        return llvm::none_of(problem.formula.products->getOperands(),
                             [&](const ProductOperand &operand) {
                               return operand.node == load;
                             });
      });
}

/// Whether a reduction transposes a tile that shared memory may not hold.
static bool transposesTooMuch(const Choice &choice, const Problem &problem) {
  if (choice.route != Route::Reduce)
    return false;
  Axis main = problem.accesses.getMainCoalescing().axis;
  return llvm::any_of(
      problem.formula.collect(Node::Load), [&](const Node *load) {
        std::optional<Coalescing> own = problem.accesses.coalesce(load);
        return own && own->axis != main &&
               choice.tile[0] * choice.tile[1] *
                       std::max<int64_t>(getStorageBytes(load->type), 4) >
                   problem.chip.sharedBytes;
      });
}

/// The choices that differ from `choice` in one decision.
static Choices getNeighbours(const Choice &choice, const Problem &problem) {
  Choices neighbours;
  auto vary = [&]() -> Choice & { return neighbours.emplace_back(choice); };
  bool multiplies = choice.tile.size() > 2;
  // The overlaps come first, so that a short sweep says what they are worth.
  if (choice.route == Route::WGMMA && problem.formula.products->attention) {
    if (Resources::estimate(choice, problem.formula, problem.chip).canOverlap)
      vary().overlap = !choice.overlap;
    if (choice.warps > kWarpgroupWarps)
      vary().pingPong = !choice.pingPong;
    vary().persistent = !choice.persistent;
  } else if (choice.route == Route::WGMMA && choice.turns == 2) {
    vary().turns = 1;
    neighbours.back().warps = 8;
    neighbours.back().tile[choice.swap] = 128;
  } else if (choice.route == Route::WGMMA) {
    vary().turns = 2;
    neighbours.back().warps = kWarpgroupWarps;
    neighbours.back().parts = 1;
    neighbours.back().tile[choice.swap] =
        choice.getRightSize() > 160 ? 64 : 128;
  }
  if (multiplies && choice.prefetch && fetchesAhead(problem))
    vary().prefetch = false;
  if (problem.chip.startsEarly() && choice.early)
    vary().early = false;
  for (unsigned dim = 0; dim < choice.tile.size(); ++dim) {
    int64_t size = choice.tile[dim];
    bool grows = size < problem.getExtent(static_cast<Axis>(Row + dim))
                            .asConstant()
                            .value_or(INT64_MAX);
    if (grows)
      vary().tile[dim] *= 2;
    if (size % 2 == 0)
      vary().tile[dim] /= 2;
    // The same work for each thread, on more or fewer of them.
    if (dim == 0 && grows && choice.warps <= 8) {
      vary().tile[dim] *= 2;
      neighbours.back().warps *= 2;
    }
    if (dim == 0 && size % 2 == 0 && choice.warps > 1) {
      vary().tile[dim] /= 2;
      neighbours.back().warps /= 2;
    }
  }
  if (choice.warps <= (multiplies ? 4 : 8) &&
      choice.tile[0] * choice.tile[1] >= 2 * choice.warps * kWarpSize)
    vary().warps *= 2;
  if (choice.warps > 1)
    vary().warps /= 2;
  if (choice.route != Route::Map && !choice.resident)
    vary().split = choice.split > 1 ? 1 : 2 * problem.chip.multiprocessors;
  if (!multiplies)
    return neighbours;
  ++vary().stages;
  --vary().stages;
  if (choice.route == Route::WGMMA) {
    vary().cluster = choice.cluster == 1 ? 2 : 1;
    vary().parts = choice.parts == 1 ? 2 : choice.parts / 2;
    neighbours.back().cluster = neighbours.back().turns = 1;
    Choice &synchronous = vary();
    synchronous.route = Route::MMA;
    synchronous.cluster = synchronous.parts = synchronous.turns = 1;
    synchronous.persistent = synchronous.overlap = synchronous.pingPong = true;
  }
  if (choice.route != Route::FMA && choice.tile.size() == 3) {
    Choice &swapped = vary();
    swapped.swap = !choice.swap;
    std::swap(swapped.tile[0], swapped.tile[1]);
  }
  if (choice.repack)
    vary().repack = false;
  return neighbours;
}

SmallVector<ScheduleAttr>
raddle::listCandidates(func::FuncOp kernel, const Chip &chip, bool allowTF32) {
  if (!isFusedKernel(kernel) || isOnPlainRoute(kernel))
    return {};
  Formula formula(kernel);
  Accesses accesses = assuming(formula, findUsefulDivisors(formula));
  Problem problem{formula, accesses, chip, allowTF32};
  SetVector<ScheduleAttr, SmallVector<ScheduleAttr>> found;
  auto add = [&](const Choice &choice) {
    if (found.size() < kMaxCandidates && choice.isValid(kernel.getContext()) &&
        findExcess(choice, problem).empty())
      found.insert(choice.toAttr(kernel.getContext()));
  };
  for (const Choice &choice : choose(problem)) {
    if (!choice.condition.isNever())
      add(choice);
    if (choice.condition.isAlways())
      break;
  }
  for (size_t next = 0; next < found.size(); ++next)
    for (const Choice &near : getNeighbours(Choice::of(found[next]), problem))
      if (!transposesTooMuch(near, problem))
        add(near);
  return found.takeVector();
}
