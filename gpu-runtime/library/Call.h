#ifndef RADDLE_GPU_RUNTIME_LIBRARY_CALL_H
#define RADDLE_GPU_RUNTIME_LIBRARY_CALL_H

#include "CallMemory.h"
#include "Image.h"
#include "View.h"
#include "gpu-runtime/HostCalls.h"

namespace raddle_runtime {

/// Keeps the message for this thread.
RaddleStatus makeStatus(int code, const std::string &message);

/// Calls host code with a C caller's values, one call at a time. It keeps its
/// vectors between calls, so that a warm call allocates little.
class Caller {
public:
  Caller(Device &device, Program &program, const Form &form)
      : device(device), program(program), form(form), memory(device) {}

  /// The device must be on the call's stream.
  RaddleStatus call(const Signature &function, Entry entry,
                    const RaddleCall &options, void *const *values,
                    bool isTrusted);
  /// The place and text of a check that failed.
  std::string describeCheck(const CallFailure &failure) const;

  /// Host code says these just before it allocates a result.
  void noteResultSize(size_t result, size_t dim, int64_t size);
  void beginResult(size_t result);
  void endResult() { memory.clearNext(); }

private:
  struct Slot {
    const Parameter *parameter = nullptr;
    /// The caller's struct or scalar.
    int64_t *value = nullptr;
    /// The caller's array. It has no data for a result that is to be allocated.
    View given;
    /// A memref's descriptor, and the view that it describes.
    int64_t *descriptor = nullptr;
    View inner;
    /// Whether host code may compute this result in the caller's buffer.
    bool takesResult = false;
    /// Whether another array lies between this one's first and last byte.
    bool meetsAnother = false;
  };
  struct Extent {
    char *begin, *end;
    Slot *slot;
  };

  std::span<Slot> getArguments() {
    return std::span(slots).first(numArguments);
  }
  std::span<Slot> getResults() {
    return std::span(slots).subspan(numArguments);
  }

  bool isResult(const Slot &slot) const {
    return &slot >= slots.data() + numArguments;
  }

  void prepareSlots(const Signature &function, void *const *values);
  bool isReachable(char *address) const;
  Status readArray(Slot &slot);
  Status verifyApart(const Slot &slot, const RaddleCall &options) const;
  void findMeetings();
  Status passArgument(Slot &slot);
  RaddleStatus run(Entry entry);
  RaddleStatus describe(const CallFailure &failure);
  Status deliverResults();

  Device &device;
  Program &program;
  const Form &form;
  CallMemory memory;

  std::vector<Slot> slots;
  std::vector<Extent> extents;
  size_t numArguments = 0;
  std::vector<int64_t> words;
  std::vector<void *> frame;
};

} // namespace raddle_runtime

#endif // RADDLE_GPU_RUNTIME_LIBRARY_CALL_H
