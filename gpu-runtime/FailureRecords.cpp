#include "FailureRecords.h"

#include <algorithm>
#include <atomic>
#include <cstring>

using namespace raddle_runtime;

/// Unlike a thread's id, it is never given to a later thread.
static uint64_t getThreadNumber() {
  static std::atomic<uint64_t> threads = 0;
  static thread_local uint64_t number = ++threads;
  return number;
}

constexpr size_t kWordsPerRecord = 2;
/// Beyond so many streams, a new one takes over the record of an old one.
constexpr size_t kMostRecords = 255;

FailureRecords::~FailureRecords() {
  if (words)
    (void)device->getDriver().cuMemFreeHost(words);
}

bool FailureRecords::Record::hasFailed() const {
  return !isResting && std::atomic_ref(*word).load() != 0;
}

/// If the stream is bad, so is the work on it.
unsigned long long FailureRecords::getStreamId() const {
  unsigned long long id = 0;
  device->getDriver().cuStreamGetId.getCode(device->getStream(), &id);
  return id;
}

FailureRecords::Record *FailureRecords::find(unsigned long long stream) {
  auto found = std::ranges::find_if(records, [&](const Record &record) {
    return !record.isResting && record.stream == stream;
  });
  return found == records.end() ? nullptr : &*found;
}

FailureRecords::Record &FailureRecords::makeRoom() {
  if (records.size() < kMostRecords)
    return records.emplace_back(words +
                                (kWordsPerRecord * (records.size() + 1)));
  Record &oldest = *std::ranges::min_element(records, {}, [](auto &record) {
    return std::pair(record.hasFailed(), record.lastUse);
  });
  if (std::exchange(oldest.isResting, false))
    std::atomic_ref(*oldest.word).store(0);
  return oldest;
}

Status FailureRecords::getShared(void *&address) {
  constexpr size_t kBytes =
      (kMostRecords + 1) * kWordsPerRecord * sizeof(int32_t);
  if (!words) {
    // With unified addressing, the device knows it by the same address.
    RADDLE_TRY(device->getDriver().cuMemHostAlloc(&address, kBytes,
                                                  CU_MEMHOSTALLOC_DEVICEMAP));
    words = static_cast<int32_t *>(std::memset(address, 0, kBytes));
  }
  address = words;
  return {};
}

Status FailureRecords::getOwn(void *&address) {
  RADDLE_TRY(getShared(address));
  if (device->getCapture())
    return {};
  if (!own) {
    unsigned long long stream = getStreamId();
    own = find(stream);
    if (!own)
      own = &makeRoom();
    own->stream = stream;
    own->thread = getThreadNumber();
    own->lastUse = ++clock;
    followsOthers = own->isBusy;
  }
  address = own->word;
  return {};
}

void FailureRecords::noteLaunch() {
  if (own)
    own->isBusy = true;
}

std::optional<CallFailure> FailureRecords::take(Record *record,
                                                std::string_view origin) {
  if (!record || !record->hasFailed())
    return std::nullopt;
  record->isResting = true;
  record->isBusy = false;
  record->lastUse = ++clock;
  // A site is recorded as one more than its index.
  return CallFailure{std::atomic_ref(*record->word).load() - 1, "", origin};
}

std::optional<CallFailure>
FailureRecords::takeFromThread(std::string_view origin) {
  for (Record &record : records)
    if (record.hasFailed() && record.thread == getThreadNumber())
      return take(&record, origin);
  return std::nullopt;
}

std::optional<CallFailure>
FailureRecords::takeFromGraphs(std::string_view origin) {
  if (!words || std::atomic_ref(*words).load() == 0)
    return std::nullopt;
  return CallFailure{std::atomic_ref(*words).exchange(0) - 1, "", origin};
}

std::optional<CallFailure> FailureRecords::takeBeforeCall() {
  constexpr std::string_view kEarlier =
      "in an earlier call; this call did not run";
  own = nullptr;
  if (!words)
    return std::nullopt;
  // A capturing stream does not tell its id, and cannot be waited for.
  bool isCapturing = device->getCapture() != nullptr;
  if (!isCapturing && std::ranges::any_of(records, &Record::hasFailed))
    if (auto failure = take(find(getStreamId()), kEarlier))
      return failure;
  if (auto failure = takeFromThread(kEarlier))
    return failure;
  // A graph keeps its record, which the rest of its launch would set again.
  if (!isCapturing && std::atomic_ref(*words).load() != 0)
    (void)device->synchronize();
  return takeFromGraphs(
      "in an earlier launch of a captured graph; this call did not run");
}

std::optional<CallFailure> FailureRecords::takeInCall() {
  if (records.empty())
    return std::nullopt;
  Record *record = own ? own : find(getStreamId());
  if (record)
    record->isBusy = false;
  if (!own)
    return take(record, "in an earlier call; this call was stopped");
  return take(own, std::exchange(followsOthers, false)
                       ? "in this call, or an earlier one on its stream"
                       : "");
}

std::optional<CallFailure> FailureRecords::takeAfterWait(uint64_t time) {
  if (!words)
    return std::nullopt;
  Record *record = find(getStreamId());
  if (record && record->lastUse <= time)
    record->isBusy = false;
  if (auto failure = take(record, ""))
    return failure;
  if (auto failure = takeFromThread("in an earlier call on another stream"))
    return failure;
  return takeFromGraphs("in an earlier launch of a captured graph");
}

std::optional<CallFailure> FailureRecords::takeAny() {
  for (Record &record : records)
    if (auto failure = take(&record, ""))
      return failure;
  return takeFromGraphs("");
}
