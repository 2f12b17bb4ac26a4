// A scan has a line for each position along its other axes. Lines that are too
// few to fill the chip are cut into chunks. One launch then reduces each chunk,
// and the last scans each from the totals before it. So the order depends on
// the sizes alone.
//
// A line that is contiguous goes to a group of threads, which folds a tile over
// registers, lanes and warps. Any other goes to one thread, whose neighbours
// take the neighbouring lines.

#include "Scans.h"

#include "Generics.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "raddle/Core/Builder/FlatBuffers.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Remarks.h"
#include "raddle/Core/Dialect/UserSchedule.h"
#include "raddle/Core/Formula/LoopNest.h"

using namespace mlir;
using namespace mlir::raddle;
using vector::CombiningKind;

constexpr int64_t kThreads = 256;
/// The elements that a thread takes at a time.
constexpr int64_t kWidth = 4;
constexpr int64_t kTile = kThreads * kWidth;
/// Enough to fill any chip. A block folds the totals of so many in one tile.
constexpr int64_t kBlocks = kTile;
/// Up to these lengths, a line is not worth a second launch.
constexpr int64_t kShortRow = 4 * kTile;
constexpr int64_t kShortColumn = 128;
/// Shorter chunks would make their totals a large part of the traffic.
constexpr int64_t kLeastRowChunk = 2 * kTile;
constexpr int64_t kLeastColumnChunk = 32;

namespace {
/// A box in a flat buffer.
struct Strided {
  Value buffer;
  Num offset;
  Values strides;
};

/// `start` is a scalar, or a flat buffer with an element for each line.
struct Lines {
  Strided source, dest;
  Value start;
  Values sizes;
  Scan scan;
};

/// Each line has `count` chunks of `span` elements.
struct Chunks {
  Num count, span;
  /// One for each chunk, by line. Null if no line is cut.
  Value totals = {};
};

class Scanner {
public:
  Scanner(Code &b, Lines lines);
  void scanRows();
  void scanColumns();

private:
  Value combine(Value lhs, Value rhs) {
    return vector::makeArithReduction(b, b.getLoc(), kind, lhs, rhs);
  }
  Value getIdentity() {
    return arith::ConstantOp::create(b, raddle::getIdentity(kind, wide));
  }
  Value load(Value buffer, Num place) {
    return b.convert(memref::LoadOp::create(b, buffer, place.value), wide);
  }
  void store(Value value, Value buffer, Num place) {
    memref::StoreOp::create(b, b.convert(value, getElementTypeOrSelf(buffer)),
                            buffer, place.value);
  }
  Num locate(const Strided &box, Num line);
  Value getStart(Num line) {
    return isa<MemRefType>(lines.start.getType())
               ? load(lines.start, line)
               : b.convert(lines.start, wide);
  }
  Value allocate(Num count) {
    return memref::AllocOp::create(
        b, MemRefType::get(ShapedType::kDynamic, wide), count.value);
  }
  void launch(Num threads, function_ref<void(Num)> body);
  Value maskRun(Num place, Num first, Num end);
  Values loadRun(Value buffer, Num place, Value mask);
  std::pair<Value, Value> scanGroup(Value own, Num rank, int64_t group);
  void walkRows(const Chunks &chunks, int64_t group, Num extent,
                bool onlyTotals);
  void walkColumns(const Chunks &chunks, bool onlyTotals);

  Code &b;
  Lines lines;
  CombiningKind kind;
  /// The number of lines, and of elements in each.
  Num count, length;
  /// The type of the running values.
  Type wide;
};
} // namespace

Scanner::Scanner(Code &b, Lines all)
    : b(b), lines(std::move(all)), kind(lines.scan.kind),
      length(b.of(lines.sizes[lines.scan.axis])),
      wide(getElementTypeOrSelf(lines.source.buffer)) {
  Values others = lines.sizes;
  others.erase(others.begin() + lines.scan.axis);
  count = b.product(others);
  if (isa<FloatType>(wide) && wide.getIntOrFloatBitWidth() < 32)
    wide = b.getF32Type();
  // A shuffle takes no index.
  if (wide.isIndex())
    wide = b.getI64Type();
}

/// The place of the line's first element.
Num Scanner::locate(const Strided &box, Num line) {
  Values sizes = lines.sizes, strides = box.strides;
  for (Values *own : {&sizes, &strides})
    own->erase(own->begin() + lines.scan.axis);
  Num place = box.offset;
  for (auto [index, stride] : llvm::zip(b.delinearize(line, sizes), strides))
    place = b.of(index) * stride + place;
  return place;
}

/// The last block may have threads to spare.
void Scanner::launch(Num threads, function_ref<void(Num)> body) {
  Value one = b.index(1);
  Value blocks = divideUp(threads, kThreads);
  Num size = least(divideUp(greatest(threads, 1), kWarpSize) * kWarpSize,
                   b.index(kThreads));
  auto op = gpu::LaunchOp::create(b, blocks, one, one, size.value, one, one);
  op->setAttr(kUncheckedAttr, b.getUnitAttr());
  op->setAttr(kNoteAttr, b.getStringAttr("it is a step of a scan"));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(&op.getBody().front());
  body(b.of(op.getBlockIds().x) * kThreads + op.getThreadIds().x);
  gpu::TerminatorOp::create(b);
}

//===----------------------------------------------------------------------===//
// Contiguous lines
//===----------------------------------------------------------------------===//

/// Which elements of the run at `place` lie from `first` to `end`.
Value Scanner::maskRun(Num place, Num first, Num end) {
  Values flags;
  for (int64_t lane : llvm::seq(kWidth))
    flags.push_back((place + lane >= first) & (place + lane < end));
  return vector::FromElementsOp::create(
      b, VectorType::get(kWidth, b.getI1Type()), flags);
}

Values Scanner::loadRun(Value buffer, Num place, Value mask) {
  auto type = VectorType::get(kWidth, getElementTypeOrSelf(buffer));
  Value zeros = arith::ConstantOp::create(b, b.getZeroAttr(type));
  Value run =
      vector::MaskedLoadOp::create(b, type, buffer, place.value, mask, zeros);
  Values elements;
  for (int64_t lane : llvm::seq(kWidth)) {
    Value own = b.convert(vector::ExtractOp::create(b, run, lane), wide);
    Num isOn = b.of(vector::ExtractOp::create(b, mask, lane));
    elements.push_back(choose(isOn, own, getIdentity()));
  }
  return elements;
}

/// Gives the fold over the group's threads before this one, and over all.
std::pair<Value, Value> Scanner::scanGroup(Value own, Num rank, int64_t group) {
  if (group == 1)
    return {getIdentity(), own};
  auto shuffle = [&](Value value, Num offset, gpu::ShuffleMode mode) {
    Value narrow = b.convert(offset, b.getI32Type());
    Value width = arith::ConstantIntOp::create(b, kWarpSize, 32);
    return gpu::ShuffleOp::create(b, value, narrow, width, mode)
        .getShuffleResult();
  };
  auto fetchEarlier = [&](Num lane, int64_t distance) {
    Value other = shuffle(own, b.index(distance), gpu::ShuffleMode::UP);
    return choose(lane >= distance, other, getIdentity());
  };
  int64_t lanes = std::min(group, kWarpSize);
  Num lane = rank % lanes;
  for (int64_t distance = 1; distance < lanes; distance *= 2)
    own = combine(fetchEarlier(lane, distance), own);
  Value before = fetchEarlier(lane, 1);
  if (group == lanes) {
    Num last = b.of(gpu::ThreadIdOp::create(b, gpu::Dimension::x)) % kWarpSize |
               (lanes - 1);
    return {before, shuffle(own, last, gpu::ShuffleMode::IDX)};
  }

  Num warp = rank / kWarpSize;
  Value shared = memref::AllocOp::create(
      b, MemRefType::get(
             group / kWarpSize, wide, MemRefLayoutAttrInterface(),
             b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup)));
  b.when(equal(lane, kWarpSize - 1), [&] { store(own, shared, warp); });
  gpu::BarrierOp::create(b);
  Value total = load(shared, b.index(0));
  Value earlier = getIdentity();
  for (int64_t other : llvm::seq<int64_t>(1, group / kWarpSize)) {
    earlier = choose(equal(warp, other), total, earlier);
    total = combine(total, load(shared, b.index(other)));
  }
  gpu::BarrierOp::create(b);
  return {combine(earlier, before), total};
}

/// Runs are aligned in memory, so `extent` covers a row and what sticks out.
/// All threads of a block make the same trips.
void Scanner::walkRows(const Chunks &chunks, int64_t group, Num extent,
                       bool onlyTotals) {
  Num pitch = divideUp(chunks.count, kWidth) * kWidth;
  launch(count * chunks.count * group, [&](Num thread) {
    Num rank = thread % group;
    Num row = thread / group / chunks.count;
    Num chunk = thread / group % chunks.count;
    Num isLive = row < count;
    row = least(row, count - 1);
    Num first = locate(lines.dest, row);
    Num shift = locate(lines.source, row) - first;
    Num end = choose(isLive, first + length, first);
    auto fold = [&](Value sum, const Values &run) {
      for (Value element : run)
        sum = combine(sum, element);
      return sum;
    };

    Value start = onlyTotals ? getIdentity() : getStart(row);
    Num ownTotals = row * pitch;
    if (chunks.totals && !onlyTotals) {
      Num place = ownTotals + rank * kWidth;
      Values run = loadRun(chunks.totals, place,
                           maskRun(place, ownTotals, ownTotals + chunk));
      start = combine(start,
                      scanGroup(fold(getIdentity(), run), rank, group).second);
    }

    auto step = [&](Num tile, Values carried) -> Values {
      Num offset = tile + rank * kWidth;
      Num place = first / kWidth * kWidth +
                  (lines.scan.isReversed ? extent - kWidth - offset : offset);
      Value mask = maskRun(place, first, end);
      Values run = loadRun(lines.source.buffer, place + shift, mask);
      if (lines.scan.isReversed)
        std::ranges::reverse(run);
      if (onlyTotals)
        return {fold(carried[0], run)};
      auto [before, total] = scanGroup(fold(getIdentity(), run), rank, group);
      Value running = combine(carried[0], before);
      Type stored = getElementTypeOrSelf(lines.dest.buffer);
      for (Value &element : run) {
        Value old = std::exchange(running, combine(running, element));
        element = b.convert(lines.scan.isExclusive ? old : running, stored);
      }
      if (lines.scan.isReversed)
        std::ranges::reverse(run);
      vector::MaskedStoreOp::create(
          b, lines.dest.buffer, place.value, mask,
          vector::FromElementsOp::create(b, VectorType::get(kWidth, stored),
                                         run));
      return {combine(carried[0], total)};
    };
    Num begin = chunk * chunks.span;
    Value sum = b.loop(begin, least(begin + chunks.span, extent),
                       group * kWidth, start, step)[0];
    if (!onlyTotals)
      return;
    sum = scanGroup(sum, rank, group).second;
    b.when(equal(rank, 0),
           [&] { store(sum, chunks.totals, ownTotals + chunk); });
  });
}

void Scanner::scanRows() {
  Num isAligned = equal(lines.dest.offset % kWidth, 0);
  for (auto [dim, size, stride] :
       llvm::enumerate(lines.sizes, lines.dest.strides))
    if (static_cast<int64_t>(dim) != lines.scan.axis)
      isAligned =
          isAligned & (equal(b.of(stride) % kWidth, 0) | equal(b.of(size), 1));
  Num extent = choose(isAligned, length, length + (kWidth - 1));
  extent = divideUp(extent, kWidth) * kWidth;

  auto byLanes = [&] {
    auto runs = static_cast<int64_t>(
        llvm::PowerOf2Ceil(extent.getConstant().value_or(kTile) / kWidth));
    walkRows({b.index(1), extent}, std::min(runs, kWarpSize), extent,
             /*onlyTotals=*/false);
  };
  auto byBlocks = [&] {
    Num wanted = divideUp(b.index(kBlocks), count);
    Num span =
        greatest(divideUp(extent, wanted * kTile) * kTile, kLeastRowChunk);
    Chunks chunks{b.index(1), choose(extent <= kShortRow, extent, span)};
    chunks.count = divideUp(extent, chunks.span);
    if (chunks.count.getConstant() != 1) {
      chunks.totals = allocate(divideUp(chunks.count, kWidth) * kWidth * count);
      b.when(chunks.count > 1,
             [&] { walkRows(chunks, kThreads, extent, /*onlyTotals=*/true); });
    }
    walkRows(chunks, kThreads, extent, /*onlyTotals=*/false);
  };
  // One row of unknown length is not worth a second kernel to compile.
  if (count.getConstant() == 1 && !extent.getConstant())
    return byBlocks();
  b.when(extent <= kTile / 2, byLanes, byBlocks);
}

//===----------------------------------------------------------------------===//
// Strided lines
//===----------------------------------------------------------------------===//

/// In the last launch, the totals are those of all earlier chunks.
void Scanner::walkColumns(const Chunks &chunks, bool onlyTotals) {
  Num threads = count * chunks.count;
  auto walk = [&](Num thread) {
    Num line = thread % count;
    Num chunk = thread / count;
    Num begin = chunk * chunks.span;
    Num end = least(begin + chunks.span, length);
    Num from = locate(lines.source, line), to = locate(lines.dest, line);
    auto advance = [&](const Strided &box, Num step) {
      step = lines.scan.isReversed ? length - 1 - step : step;
      return step * box.strides[lines.scan.axis];
    };
    // The loads of a trip come first, so that they are in flight together.
    auto step = [&](Num first, Values carried) -> Values {
      Values run;
      for (int64_t lane : llvm::seq(kWidth))
        run.push_back(
            load(lines.source.buffer,
                 from + advance(lines.source, least(first + lane, end - 1))));
      Value running = carried[0];
      for (int64_t lane : llvm::seq(kWidth)) {
        Num isOn = first + lane < end;
        Value old = running;
        running = choose(isOn, combine(old, run[lane]), old);
        if (!onlyTotals)
          b.when(isOn, [&] {
            store(lines.scan.isExclusive ? old : running, lines.dest.buffer,
                  to + advance(lines.dest, first + lane));
          });
      }
      return {running};
    };
    Num own = line * chunks.count + chunk;
    Value start = onlyTotals      ? getIdentity()
                  : chunks.totals ? load(chunks.totals, own)
                                  : getStart(line);
    Value sum = b.loop(begin, end, kWidth, start, step)[0];
    if (onlyTotals)
      store(sum, chunks.totals, own);
  };
  launch(threads,
         [&](Num thread) { b.when(thread < threads, [&] { walk(thread); }); });
}

void Scanner::scanColumns() {

  Num wanted = divideUp(b.index(kBlocks * kThreads / 4), count);
  Num span = greatest(divideUp(length, wanted), kLeastColumnChunk);
  auto whole = [&] { walkColumns({b.index(1), length}, /*onlyTotals=*/false); };
  auto inChunks = [&] {
    Chunks chunks{divideUp(length, span), span};
    Value totals = chunks.totals = allocate(count * chunks.count);
    walkColumns(chunks, /*onlyTotals=*/true);
    chunks.totals = allocate(count * chunks.count);
    auto asRows = [&](Value buffer) {
      return Strided{buffer, b.index(0), {chunks.count, b.index(1)}};
    };
    Scanner(b, {asRows(totals),
                asRows(chunks.totals),
                lines.start,
                {count, chunks.count},
                {kind, /*axis=*/1, /*isReversed=*/false, /*isExclusive=*/true}})
        .scanRows();
    walkColumns(chunks, /*onlyTotals=*/false);
  };
  b.when((length <= kShortColumn) | (wanted <= 1), whole, inChunks);
}

static Strided flatten(Code &b, const ScanOperand &box) {
  Values strides(box.offsets.size());
  Num stride = b.index(1), offset = b.index(0);
  for (size_t dim = strides.size(); dim-- > 0;) {
    strides[dim] = stride;
    offset = b.of(box.offsets[dim]) * stride + offset;
    stride =
        b.of(linalg::createOrFoldDimOp(b, b.getLoc(), box.array, dim)) * stride;
  }
  return {isa<TensorType>(box.array.getType()) ? flattenTensor(b, box.array)
                                               : flattenBuffer(b, box.array),
          offset, llvm::map_to_vector(box.dims, [&](int64_t dim) {
            return strides[dim];
          })};
}

ScanOperand raddle::takeWhole(Code &b, Value array) {
  int64_t rank = cast<ShapedType>(array.getType()).getRank();
  return {array, Values(rank, b.index(0)), llvm::to_vector(llvm::seq(rank))};
}

Value raddle::allocateResults(Code &b, ValueRange sizes, Type element) {
  return memref::AllocOp::create(b, getAsOpFoldResult(sizes), element);
}

void raddle::buildScan(Code &b, const Scan &scan, ValueRange sizes,
                       const ScanOperand &source, const ScanOperand &dest,
                       Value start) {
  Lines lines{flatten(b, source), flatten(b, dest),
              isa<TensorType>(start.getType()) ? flattenTensor(b, start)
                                               : start,
              sizes, scan};
  bool isContiguous = isOneInteger(lines.source.strides[scan.axis]) &&
                      isOneInteger(lines.dest.strides[scan.axis]);
  b.when(b.product(sizes) > 0, [&] {
    Scanner scanner(b, lines);
    isContiguous ? scanner.scanRows() : scanner.scanColumns();
  });
}
