/* What all libraries from `raddle compile` have in common. */

#ifndef RADDLE_ABI_1_H
#define RADDLE_ABI_1_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* NOLINTBEGIN(modernize-use-using): this is C. */

#define RADDLE_ABI_VERSION 1

enum {
  RADDLE_OK = 0,
  /* An argument, or the buffer for a result, does not fit the function. */
  RADDLE_BAD_ARGUMENT = 1,
  /* One of the program's own checks failed, as when two sizes disagree. */
  RADDLE_CHECK_FAILED = 2,
  /* There is no GPU or no code for it, memory ran out, or the driver failed. */
  RADDLE_DEVICE_ERROR = 3,
  /* The header and the library do not belong together. */
  RADDLE_WRONG_LIBRARY = 4
};

typedef struct RaddleStatus {
  int code;
  /* Never null. Valid until this thread next calls the library. */
  const char *message;
} RaddleStatus;

/* A library's kernels and weights, loaded into one CUDA context. */
typedef struct RaddleModule RaddleModule;

/* Where a call runs and gets its memory. Any field may be zero. */
typedef struct RaddleCall {
  /* A CUstream or cudaStream_t. */
  void *stream;

  /* Device memory, aligned to 16 bytes, or null if there is none. Work that is
     queued on the stream may still use a block that is released. Without these
     two, memory comes from the device's current pool. */
  void *(*allocate)(void *user, size_t bytes, void *stream);
  void (*release)(void *user, void *data, void *stream);
  void *user;

  /* Device memory for temporaries, best aligned to 256 bytes. What does not fit
     is allocated. */
  void *workspace;
  size_t workspace_bytes;
  /* Gets the size of a workspace in which all of this call's would fit. */
  size_t *workspace_needed;
} RaddleCall;

/* An array is a struct of its device address, its sizes, and the address of its
   strides. Strides count elements; null stands for dense rows. With no
   dimensions, it is the device address alone.

   A result whose address is null is allocated, and is the caller's to free: by
   its own allocator, else by cuMemFreeAsync or cudaFreeAsync. Any other result
   is written where it says, and must have the right sizes. */
#define RADDLE_ARRAY(element, rank)                                            \
  struct {                                                                     \
    element *data; /* NOLINT(bugprone-macro-parentheses) */                    \
    int64_t sizes[rank];                                                       \
    const int64_t *strides;                                                    \
  }

/* What a library exports, for the functions below and for other languages. */
typedef struct RaddleLibrary {
  /* The functions and their types, as JSON, and a hash of that. */
  const char *signatures;
  uint64_t signatures_hash;

  /* `driver` is the file of a CUDA driver or of the simulator, or null. */
  RaddleStatus (*load)(const char *driver, RaddleModule **module);
  /* A module that a captured graph still needs is freed by a later `load` or
     `unload`, also of null. Returns the number of modules that wait for one. */
  size_t (*unload)(RaddleModule *module);
  /* `values` points to each argument, then to each result. */
  RaddleStatus (*call)(RaddleModule *module, uint32_t function,
                       const RaddleCall *call, void *const *values);
} RaddleLibrary;

/* NOLINTEND(modernize-use-using) */

#endif /* RADDLE_ABI_1_H */

/* Another library's header may have declared the above without what follows. */
#ifndef RADDLE_CHECKS_1_H
#define RADDLE_CHECKS_1_H

/* For this in place of RADDLE_ABI_VERSION, a library gives a RaddleChecks. One
   that is older than that gives null. */
#define RADDLE_CHECKS_VERSION 0x10001

/* NOLINTNEXTLINE(modernize-use-using): this is C. */
typedef struct RaddleChecks {
  /* Waits for the stream. Then it reports, and forgets, a check that has failed
     in a kernel. */
  RaddleStatus (*wait)(RaddleModule *module, void *stream);
  /* Like `call`, but the caller vouches for the sparse arguments' patterns. */
  RaddleStatus (*call_trusted)(RaddleModule *module, uint32_t function,
                               const RaddleCall *call, void *const *values);
} RaddleChecks;

#endif /* RADDLE_CHECKS_1_H */
