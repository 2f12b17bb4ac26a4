// The backward phase of planning: each producer is recomputed by its readers,
// or stored.

#include "Operands.h"
#include "Planner.h"
#include "Updates.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;
using namespace mlir::raddle::fusion;
using linalg::GenericOp;

/// Positions that are taken apart, moved and joined again gain terms and larger
/// coefficients each time.
constexpr unsigned kMaxNestedDivisions = 4;
/// Of an op that is recomputed, in all kernels.
constexpr size_t kMaxCopies = 4;
/// A side of the smallest tensor core tile.
constexpr uint64_t kMaxOperandReuse = 64;

/// Whether reading through `map` divides a position.
static bool divides(AffineMap map) {
  return llvm::any_of(map.getResults(), [](AffineExpr index) {
    return index
        .walk([](AffineExpr part) {
          return isa<AffineBinaryOpExpr>(part) &&
                         part.getKind() != AffineExprKind::Add &&
                         part.getKind() != AffineExprKind::Mul
                     ? WalkResult::interrupt()
                     : WalkResult::advance();
        })
        .wasInterrupted();
  });
}

/// Whether the loops that `map` leaves out have no more steps than a tile.
static bool fitsOneTile(GenericOp op, AffineMap map) {
  uint64_t reuse = 1;
  for (auto [loop, count] : llvm::enumerate(getStaticTripCounts(op)))
    if (!map.isFunctionOfDim(loop))
      reuse = llvm::SaturatingMultiply<uint64_t>(reuse, count);
  return reuse <= kMaxOperandReuse;
}

StringRef Planner::whyReadFromMemory(Operation *producer, Operation *user) {
  if (!kinds.contains(user) || hostViews.contains(user))
    return "its result is returned, or is used outside tensor kernels";
  if (plainRoute || kinds[user] == LoopNest::Plain)
    return "a reader takes the plain route";
  if (epochs[producer] != epochs[user] &&
      llvm::any_of(getUsedValues(producer), [](Value value) {
        return isa<TensorType>(value.getType()) &&
               !value.getDefiningOp<tensor::EmptyOp>();
      }))
    return "a buffer is written between it and a reader";
  return {};
}

void Planner::addReads(Reads &reads, OpOperand &use, Operation *user,
                       Reads through) {
  double share = 1;
  const void *indexMap = nullptr;
  auto generic = dyn_cast<GenericOp>(user);
  if (generic && use.getOwner() == user) {
    AffineMap map = generic.getMatchingIndexingMap(&use);
    bool isWindow =
        llvm::any_of(map.getResults(), llvm::IsaPred<AffineBinaryOpExpr>);
    bool isOperand =
        kinds[user] == LoopNest::Contraction && generic.isDpsInput(&use);
    // An operand that one tile reads once is computed on its way there.
    bool isStagedOnce = isOperand && !isWindow && fitsOneTile(generic, map);
    through.isRepeated |=
        isWindow || (generic.isDpsInput(&use) && isBroadcast(generic, use) &&
                     !isStagedOnce);
    if (isStagedOnce)
      share = countElements(use.get()) /
              countElements(getStaticTripCounts(generic));
    through.isPartial |= isWindow;
    through.isDivided |= divides(map);
    through.feedsContraction |= isOperand && !isStagedOnce;
    if (isWindow ||
        !llvm::is_sorted(map.getResults(), [](AffineExpr x, AffineExpr y) {
          auto first = dyn_cast<AffineDimExpr>(x);
          auto second = dyn_cast<AffineDimExpr>(y);
          return first && second && first.getPosition() < second.getPosition();
        }))
      indexMap = map.getAsOpaquePointer();
  } else if (!isReshape(user)) {
    bool isGather = use.getOwner() != user;
    through.isRepeated |= isGather;
    through.isPartial |= isGather || isa<tensor::ExtractSliceOp>(user);
    indexMap = &use;
  }
  through.isDivided |= isa<tensor::CollapseShapeOp>(user);
  if (indexMap && std::exchange(through.isDivided, false))
    ++through.divisions;

  for (auto [copy, evaluations] : through.copies) {
    auto [kernel, path] = copy;
    double &known = reads.copies[{
        kernel, indexMap ? size_t(llvm::hash_combine(path, indexMap)) : path}];
    known = std::max(known, evaluations * share);
  }
  reads.chain = std::max(reads.chain, through.chain + 1);
  reads.divisions = std::max(reads.divisions, through.divisions);
  reads.isDivided |= through.isDivided;
  reads.repeatedCost = std::max(reads.repeatedCost, through.repeatedCost);
  reads.isRepeated |= through.isRepeated;
  reads.isPartial |= through.isPartial;
  reads.feedsContraction |= through.feedsContraction;
}

Reads Planner::findReads(Operation *op) {
  Reads reads;
  Group *own = groupOf.lookup(op);
  for (OpOperand &use : op->getUses()) {
    Operation *user = block.findAncestorOpInBlock(*use.getOwner());
    Group *group = groupOf.lookup(user);
    bool isCopied = inlined.contains(user);
    bool runsInOwnKernel =
        group ? group != own && !plan.dropped.contains(user) : !isCopied;
    if (!isCopied && !runsInOwnKernel)
      continue;
    StringRef why = whyReadFromMemory(op, user);
    if (isUpdate(user) && use.getOperandNumber() == 1)
      why = "a reader updates it in place";
    if (!why.empty()) {
      reads.needsMemory = why;
      continue;
    }
    if (isCopied)
      addReads(reads, use, user, inlined[user]);
    if (!runsInOwnKernel)
      continue;
    auto generic = dyn_cast<GenericOp>(user);
    Reads direct;
    direct.copies[{group ? group->members.front() : user, 0}] =
        generic
            ? countElements(getStaticTripCounts(generic))
            : countElements(isUpdate(user) ? use.get() : user->getResult(0));
    addReads(reads, use, user, direct);
  }
  return reads;
}

/// Whether a copy of the op would read a tensor that is updated by then, which
/// would take a copy of all of it. The update itself may read its own slice.
bool Planner::isReadTooLate(Operation *op, const Reads &reads) {
  return llvm::any_of(getUsedValues(op), [&](Value operand) {
    tensor::InsertSliceOp update = updates.lookup(operand);
    return update && llvm::any_of(reads.copies, [&](const auto &copy) {
             auto [kernel, path] = copy.first;
             if (kernel == update)
               return path != 0 || reads.isRepeated ||
                      !readsUpdatedSlice(op, update);
             Group *group = groupOf.lookup(kernel);
             return !(group ? group->getLast() : kernel)
                         ->isBeforeInBlock(update);
           });
  });
}

StringRef Planner::whyStore(Operation *op, const Reads &reads) {
  if (isUpdate(op))
    return "it updates a tensor in place";
  if (auto pad = dyn_cast<tensor::PadOp>(op); pad && pad.getNofold())
    return "the pad is nofold";
  if (getSchedule(op))
    return "it has a schedule of its own";
  if (op->hasAttr(kStoredAttr))
    return "it reorders an operand for the tensor cores";
  if (!reads.needsMemory.empty())
    return reads.needsMemory;
  if (isReadTooLate(op, reads))
    return "it reads a tensor that is then updated in place";
  if (reads.chain > kMaxChain)
    return "the chain of fused ops is as long as one may be";
  if (reads.divisions >= kMaxNestedDivisions &&
      isa<tensor::CollapseShapeOp, GenericOp>(op))
    return "its positions would be taken apart too many times";
  if (asserts(op) && (reads.isPartial || reads.copies.empty() ||
                      llvm::any_of(reads.getKernels(), [&](Operation *root) {
                        return kinds.lookup(root) == LoopNest::Contraction;
                      })))
    return "it asserts on elements that its readers skip";
  if (!llvm::all_of(reads.getKernels(), [&](Operation *root) {
        return hasRoom(root, intakes[op]);
      }))
    return kNoRoom;
  bool merges = isa<tensor::InsertSliceOp, tensor::ConcatOp>(op);
  unsigned cost = getElementCost(op);
  if ((cost == 0 && !merges) || op->hasAttr(kTableAttr))
    return {};
  if (dequantising.contains(op) &&
      (reads.feedsContraction || reads.copies.size() == 1))
    return {};
  if (reads.feedsContraction && gathersMatrices(op))
    return {};
  // Attention leaves out the keys that it can see to be hidden.
  if ((maskOps.contains(op) || gathersLines(op)) &&
      llvm::all_of(reads.getKernels(),
                   [&](Operation *root) { return isAttention(root); }))
    return {};
  // Else a contraction is fastest with operands that it need not touch.
  if (reads.feedsContraction)
    return onlyWidens(op) ? "" : "a contraction reads each element many times";
  if (reads.copies.size() > kMaxCopies && !onlyWidens(op))
    return "several readers would each compute it again";
  Reuse reuse{.repeatedCost = static_cast<double>(reads.repeatedCost)};
  for (double evaluations : llvm::make_second_range(reads.copies)) {
    reuse.evaluations += evaluations;
    reuse.fetched += std::min(evaluations, countElements(op->getResult(0)));
  }
  if (!model.isCheaperToStore(op, reuse, groupOf.contains(op)))
    return {};
  return reads.isRepeated
             ? "it costs too much to repeat for each reuse of an element"
             : "its readers would spend more on computing it again";
}

void Planner::inlineOp(Operation *op, Reads reads) {
  reads.repeatedCost += reads.isRepeated ? getElementCost(op) : 0;
  for (Operation *root :
       SetVector<Operation *>(llvm::from_range, reads.getKernels()))
    intakes[root] += intakes.lookup(op);
  inlined[op] = std::move(reads);
  plan.inlined.insert(op);
}

/// Other kernels may compute a member again, from members that are cheaper to
/// store.
void Planner::decideForMember(Operation *op, Group &group) {
  Reads reads = findReads(op);
  if (reads.copies.empty() || op == group.members.front() ||
      kinds[op] != LoopNest::Elementwise || hasTaps(op) || asserts(op) ||
      !whyStore(op, reads).empty())
    return;
  inlineOp(op, reads);
  if (llvm::none_of(op->getUsers(), [&](Operation *user) {
        user = block.findAncestorOpInBlock(*user);
        return groupOf.lookup(user) == &group && !plan.dropped.contains(user);
      }))
    plan.dropped.insert(op);
}
