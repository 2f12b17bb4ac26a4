// The phases of a call: check the caller's arrays; copy those that the kernels
// cannot take as they are; run the host code; deliver what it wrote.

#include "Call.h"

#include "Overlap.h"
#include "Repack.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

using namespace raddle_runtime;

/// A descriptor starts with two addresses and an offset.
constexpr size_t kDescriptorHead = 3;
constexpr RaddleStatus kSuccess = {RADDLE_OK, ""};

static thread_local Caller *currentCaller = nullptr;

extern "C" void raddleRtNoteResultSize(int64_t result, int64_t dim,
                                       int64_t size) {
  currentCaller->noteResultSize(result, dim, size);
}
extern "C" void raddleRtBeginResult(int64_t result) {
  currentCaller->beginResult(result);
}
extern "C" void raddleRtEndResult() { currentCaller->endResult(); }

RaddleStatus raddle_runtime::makeStatus(int code, const std::string &message) {
  // A string's destructor would keep the library from being unloaded.
  static thread_local std::array<char, 2048> kept;
  kept[message.copy(kept.data(), kept.size() - 1)] = '\0';
  return {code, kept.data()};
}

static bool isAligned(const char *address) {
  return reinterpret_cast<uintptr_t>(address) % kBufferAlignment == 0;
}

void Caller::prepareSlots(const Signature &function, void *const *values) {
  size_t numWords = 0;
  for (const Parameter &parameter : function.parameters)
    numWords += kDescriptorHead + 4 * parameter.shape.size();
  words.assign(numWords, 0);
  slots.clear();
  frame.clear();
  numArguments = function.numArguments;

  int64_t *unused = words.data();
  auto take = [&](size_t count) {
    return std::span(std::exchange(unused, unused + count), count);
  };
  for (const Parameter &parameter : function.parameters) {
    Slot &slot = slots.emplace_back();
    slot.parameter = &parameter;
    slot.value = static_cast<int64_t *>(*values++);
    if (parameter.isArray) {
      size_t rank = parameter.shape.size();
      slot.descriptor = take(kDescriptorHead).data();
      slot.inner = {nullptr, parameter.elementBytes, take(rank), take(rank)};
      slot.given = {nullptr, parameter.elementBytes, take(rank), take(rank)};
    }
    frame.push_back(parameter.isArray ? slot.descriptor : slot.value);
  }
}

static bool canHostRead(char *address) {
  char byte = 0;
  iovec to{&byte, 1};
  iovec from{address, 1};
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1;
}

bool Caller::isReachable(char *address) const {
  CUdeviceptr onDevice = 0;
  if (device.getDriver().cuPointerGetAttribute.getCode(
          &onDevice, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
          reinterpret_cast<CUdeviceptr>(address)) != CUDA_ERROR_INVALID_VALUE)
    return true;
  // What a capture has allocated need not exist before its graph runs.
  return device.getCapture() && !canHostRead(address);
}

Status Caller::readArray(Slot &slot) {
  View &view = slot.given;
  size_t rank = view.sizes.size();
  view.data = reinterpret_cast<char *>(slot.value[0]);
  if (isResult(slot) && !view.data)
    return {};

  std::copy_n(slot.value + 1, rank, view.sizes.begin());
  int64_t bytes = view.elementBytes;
  for (size_t dim = 0; dim < rank; ++dim) {
    int64_t size = view.sizes[dim];
    int64_t expected = slot.parameter->shape[dim];
    if (size < 0 || (expected != kDynamic && size != expected) ||
        __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes))
      return Status::failure("cannot have the shape " + view.formatShape());
  }
  if (rank != 0 && slot.value[1 + rank])
    std::copy_n(reinterpret_cast<const int64_t *>(slot.value[1 + rank]), rank,
                view.strides.begin());
  else
    view.setDenseStrides();
  if (view.isEmpty())
    return {};

  if (!view.hasExtent())
    return Status::failure("has strides that reach past all memory");
  // A kernel that met a host address would take the whole context down.
  if (!isReachable(view.data))
    return Status::failure("is not in memory that the device can reach");
  return {};
}

/// Kernels assume that nothing else reaches what they write. Tensor arguments
/// are values, so among them and the results a copy settles that. For a memref
/// a copy would change the meaning.
Status Caller::verifyApart(const Slot &slot, const RaddleCall &options) const {
  const Parameter &own = *slot.parameter;
  if (!slot.given.data)
    return {};
  auto bytes = static_cast<int64_t>(options.workspace_bytes);
  int64_t stride = 1;
  if (mayOverlap(slot.given, {static_cast<char *>(options.workspace),
                              1,
                              {&bytes, 1},
                              {&stride, 1}}))
    return Status::failure("must not overlap the workspace");
  if (!own.isWritten && !isResult(slot))
    return {};
  bool isPlace = own.isMemref || isResult(slot);
  if (isPlace && mayOverlapItself(slot.given))
    return Status::failure("is written, so its elements must not overlap");
  if (!slot.meetsAnother)
    return {};
  for (const Slot &other : slots) {
    bool mustBeApart = isResult(other) ? isResult(slot)
                                       : other.parameter->isMemref ||
                                             (own.isMemref && !isResult(slot));
    if (mustBeApart && &other != &slot && other.given.data &&
        mayOverlap(slot.given, other.given))
      return Status::failure("is written, so it must not overlap " +
                             other.parameter->description);
  }
  return {};
}

/// In order of their addresses, since an optimiser passes thousands.
void Caller::findMeetings() {
  extents.clear();
  for (Slot &slot : slots)
    if (slot.given.data && !slot.given.isEmpty()) {
      auto [begin, end] = slot.given.getExtent();
      extents.push_back({begin, end, &slot});
    }
  std::ranges::sort(extents, {}, &Extent::begin);
  const Extent *farthest = nullptr;
  for (const Extent &extent : extents) {
    if (farthest && extent.begin < farthest->end)
      extent.slot->meetsAnother = farthest->slot->meetsAnother = true;
    if (!farthest || extent.end > farthest->end)
      farthest = &extent;
  }
}

/// Whether the strides that the type fixes are the view's.
static bool hasStridesOf(const Parameter &parameter, const View &view) {
  if (parameter.strides.empty())
    return view.isDense();
  for (size_t dim = 0; dim < view.sizes.size(); ++dim) {
    int64_t expected = parameter.strides[dim];
    if (expected == kDynamic ? view.strides[dim] <= 0
                             : view.strides[dim] != expected)
      return false;
  }
  return true;
}

/// Packs the elements as tightly as the type's static strides allow.
static void chooseStrides(const Parameter &parameter, View &view) {
  if (parameter.strides.empty())
    return view.setDenseStrides();
  std::ranges::copy(parameter.strides, view.strides.begin());
  int64_t span = 1;
  for (size_t dim = 0; dim < view.sizes.size(); ++dim)
    if (view.strides[dim] != kDynamic)
      span = std::max(span, view.sizes[dim] * view.strides[dim]);
  for (size_t dim = view.sizes.size(); dim-- > 0;)
    if (view.strides[dim] == kDynamic)
      view.strides[dim] = std::exchange(span, span * view.sizes[dim]);
}

Status Caller::passArgument(Slot &slot) {
  const Parameter &parameter = *slot.parameter;
  View &inner = slot.inner;
  int64_t offset = parameter.offset == kDynamic ? 0 : parameter.offset;
  int64_t offsetBytes = offset * inner.elementBytes;
  std::ranges::copy(slot.given.sizes, inner.sizes.begin());
  chooseStrides(parameter, inner);

  inner.data = slot.given.data;
  if (hasStridesOf(parameter, slot.given) &&
      isAligned(slot.given.data - offsetBytes) &&
      !(parameter.isWritten && slot.meetsAnother)) {
    if (!parameter.strides.empty())
      std::ranges::copy(slot.given.strides, inner.strides.begin());
  } else if (!inner.isEmpty()) {
    auto [begin, end] = inner.getExtent();
    void *copy = nullptr;
    RADDLE_TRY(
        program.allocate(Space::Device, offsetBytes + (end - begin), copy));
    inner.data = static_cast<char *>(copy) + offsetBytes;
    RADDLE_TRY(repack(device, inner, slot.given));
  }
  slot.descriptor[0] = slot.descriptor[1] =
      inner.isEmpty() ? 0 : reinterpret_cast<int64_t>(inner.data - offsetBytes);
  slot.descriptor[2] = offset;
  return {};
}

void Caller::noteResultSize(size_t result, size_t dim, int64_t size) {
  Slot &slot = getResults()[result];
  slot.takesResult &= slot.given.sizes[dim] == size;
}

void Caller::beginResult(size_t result) {
  const Slot &slot = getResults()[result];
  memory.nextIsResult(slot.given.data,
                      slot.takesResult ? slot.given.countBytes() : 0);
}

std::string Caller::describeCheck(const CallFailure &failure) const {
  const Form::Site &site = form.sites[failure.site];
  std::string text = site.place + site.message;
  if (!failure.origin.empty())
    text.append(" (").append(failure.origin).append(")");
  return text;
}

RaddleStatus Caller::describe(const CallFailure &failure) {
  if (!failure.cause.empty())
    return makeStatus(RADDLE_DEVICE_ERROR,
                      form.sites[failure.site].place + failure.cause);
  if (!failure.origin.empty())
    return makeStatus(RADDLE_CHECK_FAILED, describeCheck(failure));
  std::string shapes;
  for (const Slot &slot : getArguments())
    if (slot.descriptor && std::ranges::count(slot.parameter->shape, kDynamic))
      shapes += (shapes.empty() ? "; " : ", ") + slot.parameter->description +
                " is " + slot.given.formatShape();
  return makeStatus(RADDLE_CHECK_FAILED, describeCheck(failure) + shapes);
}

Status Caller::deliverResults() {
  for (Slot &slot : getArguments())
    if (slot.parameter->isWritten && slot.inner.data != slot.given.data)
      RADDLE_TRY(repack(device, slot.given, slot.inner));

  for (Slot &slot : getResults()) {
    View &given = slot.given;
    if (!slot.descriptor || slot.inner.isEmpty())
      continue;
    if (!given.data) {
      void *whole = slot.inner.data;
      if (!slot.inner.isDense() || !program.owns(Space::Device, whole) ||
          !memory.canHandOver(whole, given.countBytes())) {
        memory.nextIsResult();
        RADDLE_TRY(program.allocate(Space::Device, given.countBytes(), whole));
      }
      given.data = static_cast<char *>(whole);
    }
    if (given.data != slot.inner.data)
      RADDLE_TRY(repack(device, given, slot.inner));
  }

  // Nothing can fail any more, so the caller may now have the new buffers.
  for (Slot &slot : getResults()) {
    if (!slot.descriptor || slot.value[0])
      continue;
    memory.handOver(slot.given.data);
    size_t rank = slot.given.sizes.size();
    slot.value[0] = reinterpret_cast<int64_t>(slot.given.data);
    std::ranges::copy(slot.given.sizes, slot.value + 1);
    if (rank != 0)
      slot.value[1 + rank] = 0;
  }
  return {};
}

RaddleStatus Caller::run(Entry entry) {
  for (Slot &slot : getArguments())
    if (Status status = slot.descriptor ? passArgument(slot) : Status();
        status.failed())
      return makeStatus(RADDLE_DEVICE_ERROR, status.getCause());
  for (Slot &slot : getResults())
    slot.takesResult = slot.given.data && slot.given.isDense() &&
                       isAligned(slot.given.data) && !slot.meetsAnother;

  Caller *outer = std::exchange(currentCaller, this);
  std::optional<CallFailure> failure = callEntry(program, entry, frame.data());
  currentCaller = outer;
  if (failure)
    return describe(*failure);

  for (Slot &slot : getResults()) {
    if (!slot.descriptor)
      continue;
    View &inner = slot.inner;
    inner.data = reinterpret_cast<char *>(slot.descriptor[1]) +
                 slot.descriptor[2] * inner.elementBytes;
    if (!slot.given.data) {
      std::ranges::copy(inner.sizes, slot.given.sizes.begin());
      slot.given.setDenseStrides();
    } else if (!std::ranges::equal(inner.sizes, slot.given.sizes)) {
      return makeStatus(RADDLE_BAD_ARGUMENT,
                        slot.parameter->description + " has the shape " +
                            inner.formatShape() + ", but its buffer has " +
                            slot.given.formatShape());
    }
  }
  Status status = deliverResults();
  return status.failed() ? makeStatus(RADDLE_DEVICE_ERROR, status.getCause())
                         : kSuccess;
}

RaddleStatus Caller::call(const Signature &function, Entry entry,
                          const RaddleCall &options, void *const *values,
                          bool isTrusted) {
  if (!options.allocate != !options.release)
    return makeStatus(RADDLE_BAD_ARGUMENT,
                      "give both `allocate` and `release`, or neither");
  if (!options.workspace && options.workspace_bytes != 0)
    return makeStatus(RADDLE_BAD_ARGUMENT, "the workspace is null");
  prepareSlots(function, values);
  if (function.takesPatterns)
    frame.insert(frame.begin() + static_cast<ptrdiff_t>(numArguments),
                 &isTrusted);
  auto refuse = [&](const Slot &slot, const Status &status) {
    return makeStatus(RADDLE_BAD_ARGUMENT, function.name + ": " +
                                               slot.parameter->description +
                                               " " + status.getCause());
  };
  for (Slot &slot : slots) {
    Status status = !slot.value       ? Status::failure("is null")
                    : slot.descriptor ? readArray(slot)
                                      : Status();
    if (status.failed())
      return refuse(slot, status);
  }
  findMeetings();
  for (const Slot &slot : slots)
    if (Status status = verifyApart(slot, options); status.failed())
      return refuse(slot, status);

  if (Status status = memory.begin(options); status.failed())
    return makeStatus(RADDLE_DEVICE_ERROR, status.getCause());
  device.useAllocator(&memory);
  RaddleStatus status = run(entry);
  program.releaseAll();
  device.useAllocator(nullptr);
  if (options.workspace_needed)
    *options.workspace_needed = memory.getWorkspaceNeeded();
  return status;
}
