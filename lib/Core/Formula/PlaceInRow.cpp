// Places the consumers of a reduction that read other columns than their own.
//
// A dimension of a member is the row's, or the columns'. The consumer must take
// those of the row as they are. What is left of it becomes its own columns.

#include "raddle/Core/Formula/DeviceOps.h"
#include "raddle/Core/Formula/Domain.h"

using namespace mlir;
using namespace mlir::raddle;
using linalg::GenericOp;

namespace {
/// For each dimension of a member: the consumer's own dimension or loop that
/// indexes it, if one does by itself.
using Followers = SmallVector<std::optional<unsigned>>;

struct Read {
  Value member;
  Followers followers;
};
} // namespace

static SmallVector<Read> findReads(GenericOp op, const Domain &domain) {
  SmallVector<Read> reads;
  for (OpOperand &operand : op->getOpOperands()) {
    if (!domain.find(operand.get()))
      continue;
    Read &read = reads.emplace_back(Read{operand.get(), {}});
    for (AffineExpr index : op.getMatchingIndexingMap(&operand).getResults()) {
      auto loop = dyn_cast<AffineDimExpr>(index);
      read.followers.push_back(loop ? std::optional(loop.getPosition())
                                    : std::nullopt);
    }
  }
  for (auto gather : op.getBody()->getOps<tensor::ExtractOp>()) {
    if (!domain.find(gather.getTensor()))
      continue;
    Read &read = reads.emplace_back(Read{gather.getTensor(), {}});
    for (Value index : gather.getIndices()) {
      auto loop = index.getDefiningOp<linalg::IndexOp>();
      read.followers.push_back(loop ? std::optional<unsigned>(loop.getDim())
                                    : std::nullopt);
    }
  }
  return reads;
}

static Read findRead(tensor::ExtractSliceOp op) {
  Read read{op.getSource(), {}};
  llvm::SmallBitVector dropped = op.getDroppedDims();
  unsigned own = 0;
  for (auto [dim, offset, stride] :
       llvm::enumerate(op.getMixedOffsets(), op.getMixedStrides())) {
    bool isKept =
        !dropped[dim] && isZeroInteger(offset) && isOneInteger(stride);
    read.followers.push_back(isKept ? std::optional(own) : std::nullopt);
    own += !dropped[dim];
  }
  return read;
}

static Read findRead(tensor::PadOp op) {
  Read read{op.getSource(), {}};
  for (auto [dim, low, high] :
       llvm::enumerate(op.getMixedLowPad(), op.getMixedHighPad()))
    read.followers.push_back(isZeroInteger(low) && isZeroInteger(high)
                                 ? std::optional<unsigned>(dim)
                                 : std::nullopt);
  return read;
}

static SmallVector<Read> findReads(tensor::ConcatOp op, const Domain &domain) {
  Followers followers;
  llvm::append_range(followers, llvm::seq<unsigned>(op.getRank()));
  followers[op.getDim()].reset();
  SmallVector<Read> reads;
  for (Value input : op.getInputs())
    if (domain.find(input))
      reads.push_back({input, followers});
  return reads;
}

/// None if the op cannot follow a row.
static SmallVector<Read> findReads(Operation *op, const Domain &domain) {
  if (auto generic = dyn_cast<GenericOp>(op)) {
    LoopNest nest = LoopNest::classify(generic);
    if (nest.kind == LoopNest::Elementwise && nest.taps.empty())
      return findReads(generic, domain);
  }
  if (auto concat = dyn_cast<tensor::ConcatOp>(op))
    return findReads(concat, domain);
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
    return {findRead(slice)};
  if (auto pad = dyn_cast<tensor::PadOp>(op);
      pad && pad.getBody()->getOps<tensor::ExtractOp>().empty())
    return {findRead(pad)};
  return {};
}

std::optional<Domain::Placement> Domain::placeInRow(Operation *op,
                                                    bool verify) {
  SmallVector<Read> reads = findReads(op, *this);
  if (reads.empty() || !find(reads.front().member))
    return std::nullopt;
  auto generic = dyn_cast<GenericOp>(op);
  Index counts =
      generic ? sizes.getTripCounts(generic) : sizes.getShape(op->getResult(0));

  std::map<unsigned, Poly> rows;
  for (const Read &read : reads) {
    std::map<unsigned, Poly> own;
    for (auto [position, size, follower] : llvm::zip_equal(
             *find(read.member), sizes.getShape(read.member), read.followers)) {
      unsigned axes = space.getTags(position);
      if (size == 1 || !(axes & bitOf(Row)))
        continue;
      if (axes != bitOf(Row) || !follower ||
          (verify && counts[*follower] != size) ||
          !own.try_emplace(*follower, sizes.resolve(position)).second)
        return std::nullopt;
    }
    if (&read == reads.begin())
      rows = own;
    else if (!llvm::equal(llvm::make_first_range(own),
                          llvm::make_first_range(rows)) ||
             (verify && own != rows))
      return std::nullopt;
  }

  Placement placement{Index(counts.size()), {}, false};
  SmallVector<unsigned> open;
  Poly columns = 1;
  for (auto [loop, count] : llvm::enumerate(counts)) {
    if (auto row = rows.find(loop); row != rows.end()) {
      placement.loops[loop] = row->second;
    } else if (count != 1) {
      open.push_back(loop);
      columns = columns * count;
    }
  }
  if (!open.empty()) {
    placement.spansColumns = true;
    bind(Column, open, counts, placement.loops);
    // A slice is no larger than its source, whatever its sizes.
    std::optional<int64_t> excess;
    if (const Placement &source = *find(reads.front().member.getDefiningOp());
        isa<tensor::ExtractSliceOp>(op) && source.spansColumns &&
        llvm::none_of(cast<tensor::ExtractSliceOp>(op).getStaticStrides(),
                      [](int64_t stride) {
                        return stride == 0 || ShapedType::isDynamic(stride);
                      }))
      excess = source.excess;
    if (!setColumns(placement, columns, excess) && verify)
      return std::nullopt;
  }
  if (generic)
    placeResults(generic, placement);
  else
    placement.results = {std::exchange(placement.loops, {})};
  return placement;
}
