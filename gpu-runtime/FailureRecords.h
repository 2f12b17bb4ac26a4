// Where kernels record a check that fails, and who is told of it.
//
// Each stream has a record, so that no stream's failure is taken by, or blamed
// on, another thread's work on another stream. Captured graphs can be launched
// anywhere, and share one. The records lie in pinned host memory, so reading
// them waits for nothing.
//
// The failed call's later kernels may still set a record after it was reported.
// So its stream moves to another, and the old one rests as long as it can.

#ifndef RADDLE_GPU_RUNTIME_FAILURERECORDS_H
#define RADDLE_GPU_RUNTIME_FAILURERECORDS_H

#include "Device.h"

namespace raddle_runtime {

struct CallFailure {
  int32_t site;
  /// Empty for a failed assertion, whose message belongs to its site.
  std::string cause;
  /// Where it happened, unless that is certainly the work that was asked about.
  std::string_view origin = {};
};

/// Each `take` gives a failure once, and speaks of the device's current stream.
class FailureRecords {
public:
  /// With no device, no record may be asked for.
  explicit FailureRecords(Device *device) : device(device) {}
  FailureRecords(const FailureRecords &) = delete;
  FailureRecords &operator=(const FailureRecords &) = delete;
  ~FailureRecords();

  /// The words that `raddle.failure_record` describes, for this call's kernels.
  Status getOwn(void *&address);
  /// The same words on every stream, as a lock needs them.
  Status getShared(void *&address);
  bool isInUse() const { return words != nullptr; }
  void noteLaunch();

  /// Begins a call: what has failed so far on this stream, for this thread, or
  /// in a graph.
  std::optional<CallFailure> takeBeforeCall();
  /// For a call that has just waited for its stream.
  std::optional<CallFailure> takeInCall();
  /// For a wait that began at `time`, between calls.
  std::optional<CallFailure> takeAfterWait(uint64_t time);
  uint64_t getTime() const { return clock; }
  /// Whoever it belongs to.
  std::optional<CallFailure> takeAny();

private:
  struct Record {
    int32_t *word;
    unsigned long long stream = 0;
    /// The last to call.
    uint64_t thread = 0;
    uint64_t lastUse = 0;
    /// Whether kernels were queued that nobody is known to have waited for.
    bool isBusy = false;
    bool isResting = false;

    bool hasFailed() const;
  };

  unsigned long long getStreamId() const;
  Record *find(unsigned long long stream);
  Record &makeRoom();
  std::optional<CallFailure> take(Record *record, std::string_view origin);
  std::optional<CallFailure> takeFromThread(std::string_view origin);
  std::optional<CallFailure> takeFromGraphs(std::string_view origin);

  Device *device;
  /// The shared record, then the others. Null until a kernel needs one.
  int32_t *words = nullptr;
  std::vector<Record> records;
  uint64_t clock = 0;
  /// That of the call in progress, once it has asked.
  Record *own = nullptr;
  /// Whether an earlier call's kernels may yet write `own`.
  bool followsOthers = false;
};

} // namespace raddle_runtime

#endif // RADDLE_GPU_RUNTIME_FAILURERECORDS_H
