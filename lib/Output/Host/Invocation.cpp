// Moves arrays into and out of the frame that kEntrySymbol takes.

#include "raddle/Output/Host/Executable.h"

#include "mlir/IR/TypeUtilities.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;
using raddle_runtime::Space;

namespace {
/// A memref's descriptor, as host code has it.
struct Descriptor {
  char *allocated = nullptr;
  char *aligned = nullptr;
  int64_t offset = 0;
  SmallVector<int64_t> sizes;
  SmallVector<int64_t> strides;

  static size_t countWords(MemRefType type) { return 3 + 2 * type.getRank(); }

  static Descriptor fromWords(ArrayRef<int64_t> words) {
    size_t rank = (words.size() - 3) / 2;
    return {reinterpret_cast<char *>(words[0]),
            reinterpret_cast<char *>(words[1]), words[2],
            llvm::to_vector(words.slice(3, rank)),
            llvm::to_vector(words.take_back(rank))};
  }

  std::vector<int64_t> toWords() const {
    std::vector<int64_t> words = {reinterpret_cast<int64_t>(allocated),
                                  reinterpret_cast<int64_t>(aligned), offset};
    llvm::append_range(words, sizes);
    llvm::append_range(words, strides);
    return words;
  }

  /// The first element that the view reaches, and the one past its last.
  std::pair<int64_t, int64_t> getExtent() const {
    if (llvm::is_contained(sizes, 0))
      return {0, 0};
    std::pair extent(offset, offset + 1);
    for (auto [size, stride] : llvm::zip_equal(sizes, strides))
      (stride < 0 ? extent.first : extent.second) += (size - 1) * stride;
    return extent;
  }

  bool isRowMajor() const {
    int64_t expected = 1;
    for (size_t dim = sizes.size(); dim-- > 0; expected *= sizes[dim])
      if (sizes[dim] != 1 && strides[dim] != expected)
        return false;
    return true;
  }
};
} // namespace

/// The shape of a vector, or none for a scalar.
static ArrayRef<int64_t> getValueShape(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.getShape() : ArrayRef<int64_t>();
}

static size_t countWords(Type type) {
  if (auto memref = dyn_cast<MemRefType>(type))
    return Descriptor::countWords(memref);
  return llvm::divideCeil(ShapedType::getNumElements(getValueShape(type)) *
                              getStorageBytes(getElementTypeOrSelf(type)),
                          8);
}

/// Packs the elements as tightly as the type's static strides allow.
static FailureOr<Descriptor> chooseLayout(MemRefType type,
                                          ArrayRef<int64_t> shape) {
  Descriptor view;
  view.sizes.assign(shape);
  if (failed(type.getStridesAndOffset(view.strides, view.offset)))
    return failure();
  if (ShapedType::isDynamic(view.offset))
    view.offset = 0;
  int64_t span = 1;
  for (auto [size, stride] : llvm::zip_equal(shape, view.strides))
    if (ShapedType::isStatic(stride))
      span = std::max(span, size * std::abs(stride));
  for (size_t dim = shape.size(); dim-- > 0;)
    if (ShapedType::isDynamic(view.strides[dim]))
      view.strides[dim] = std::exchange(span, span * shape[dim]);
  return view;
}

FailureOr<Invocation::Slot> Invocation::write(const Array &array, Type type) {
  ArrayRef<char> bytes = array.getBytes();
  auto memref = dyn_cast<MemRefType>(type);
  if (!memref) {
    Slot slot{type, std::vector<int64_t>(countWords(type))};
    llvm::copy(bytes, reinterpret_cast<char *>(slot.words.data()));
    return slot;
  }

  Location loc = executable.loc;
  FailureOr<Descriptor> view = chooseLayout(memref, array.getShape());
  if (failed(view) || view->getExtent().first < 0)
    return emitError(loc) << "cannot lay an argument out as " << type;
  int64_t elementBytes = getStorageBytes(array.getElementType());
  std::vector<char> spread;
  if (view->offset != 0 || !view->isRowMajor()) {
    spread.resize(view->getExtent().second * elementBytes);
    forEachStrided(view->sizes, view->strides, [&](int64_t from, int64_t to) {
      std::memcpy(&spread[(view->offset + to) * elementBytes],
                  &bytes[from * elementBytes], elementBytes);
    });
    bytes = spread;
  }

  Space space = getSpace(memref);
  void *address = nullptr;
  raddle_runtime::Program &program = executable.program;
  if (failed(report(program.allocate(space, bytes.size(), address), loc)) ||
      failed(report(
          program.copy(space, address, Space::Host, bytes.data(), bytes.size()),
          loc)))
    return failure();
  view->allocated = view->aligned = static_cast<char *>(address);
  return Slot{type, view->toWords()};
}

FailureOr<Array> Invocation::read(const Slot &slot) {
  Type element = getElementTypeOrSelf(slot.type);
  auto memref = dyn_cast<MemRefType>(slot.type);
  if (!memref) {
    Array array(element, getValueShape(slot.type));
    std::memcpy(array.getBytes().data(), slot.words.data(),
                array.getBytes().size());
    return array;
  }

  Descriptor view = Descriptor::fromWords(slot.words);
  if (llvm::any_of(view.sizes, [](int64_t size) { return size < 0; }))
    return emitError(executable.loc)
           << "a result has a negative size: " << formatShape(view.sizes);
  auto [first, end] = view.getExtent();
  int64_t elementBytes = getStorageBytes(element);
  std::vector<char> bytes((end - first) * elementBytes);
  if (failed(report(executable.program.copy(
                        Space::Host, bytes.data(), getSpace(memref),
                        view.aligned + first * elementBytes, bytes.size()),
                    executable.loc)))
    return failure();
  if (!view.isRowMajor()) {
    std::vector<char> packed(ShapedType::getNumElements(view.sizes) *
                             elementBytes);
    forEachStrided(view.sizes, view.strides, [&](int64_t to, int64_t from) {
      std::memcpy(&packed[to * elementBytes],
                  &bytes[(view.offset - first + from) * elementBytes],
                  elementBytes);
    });
    bytes = std::move(packed);
  }
  Array array(element, view.sizes, std::move(bytes));
  array.clearUnusedBits();
  return array;
}

LogicalResult Invocation::release(const Slot &slot) {
  auto memref = dyn_cast<MemRefType>(slot.type);
  if (!memref)
    return success();
  // A result may be a global, or the same buffer as another result.
  void *address = Descriptor::fromWords(slot.words).allocated;
  if (!executable.program.owns(getSpace(memref), address))
    return success();
  return report(executable.program.release(getSpace(memref), address),
                executable.loc);
}

LogicalResult Invocation::setArguments(ArrayRef<Array> arrays) {
  for (auto [array, type] :
       llvm::zip_equal(arrays, executable.type.getInputs())) {
    FailureOr<Slot> slot = write(array, type);
    if (failed(slot))
      return failure();
    arguments.push_back(std::move(*slot));
  }
  return success();
}

LogicalResult Invocation::call() {
  if (failed(releaseResults()))
    return failure();
  for (Type type : executable.type.getResults())
    results.push_back({type, std::vector<int64_t>(countWords(type))});
  SmallVector<void *> frame;
  for (Slot &slot : llvm::concat<Slot>(arguments, results))
    frame.push_back(slot.words.data());

  std::optional<raddle_runtime::CallFailure> fault =
      callEntry(executable.program, executable.entry, frame.data());
  return fault ? report(*fault, executable.sites) : success();
}

LogicalResult Invocation::wait() {
  raddle_runtime::Status status = executable.program.synchronize();
  raddle_runtime::FailureRecords &records = executable.program.getFailures();
  std::optional<raddle_runtime::CallFailure> fault =
      records.takeAfterWait(records.getTime());
  if (!fault && !status.failed())
    return success();
  executable.program.releaseAll();
  return fault ? report(*fault, executable.sites)
               : report(status, executable.loc);
}

LogicalResult Invocation::readOutputs(ArrayRef<unsigned> argumentIndices,
                                      std::vector<Array> &outputs) {
  auto slots = llvm::to_vector(llvm::make_pointer_range(results));
  for (unsigned index : argumentIndices)
    slots.push_back(&arguments[index]);
  for (const Slot *slot : slots) {
    FailureOr<Array> array = read(*slot);
    if (failed(array))
      return failure();
    outputs.push_back(std::move(*array));
  }
  return success();
}

LogicalResult Invocation::releaseResults() {
  for (const Slot &result : std::exchange(results, {})) {
    auto sharesItsBuffer = [&](const Slot &argument) {
      return isa<MemRefType>(argument.type) &&
             argument.words.front() == result.words.front();
    };
    if (llvm::none_of(arguments, sharesItsBuffer) && failed(release(result)))
      return failure();
  }
  return success();
}

Invocation::~Invocation() {
  (void)releaseResults();
  for (const Slot &argument : arguments)
    (void)release(argument);
}
