// The simulator, until `idle` is set. From then on the calls that a warm call
// makes return at once, so that all the time that is left is Raddle's own.

#include <dlfcn.h>
#include <stdint.h>

typedef uint64_t Word;
typedef int Call(Word *, Word, Word, Word, Word, Word, Word, Word, Word, Word,
                 Word);

int idle;
static Word context;
static Word address = 1ULL << 40;

#define OVERRIDE(name, instead)                                                \
  int name(Word *a, Word b, Word c, Word d, Word e, Word f, Word g, Word h,    \
           Word i, Word j, Word k) {                                           \
    if (!idle)                                                                 \
      return ((Call *)dlsym(dlopen(SIMULATOR, RTLD_NOW), #name))(              \
          a, b, c, d, e, f, g, h, i, j, k);                                    \
    instead;                                                                   \
    return 0;                                                                  \
  }

OVERRIDE(cuCtxGetCurrent, *a = context)
OVERRIDE(cuCtxPopCurrent_v2, context = 0)
OVERRIDE(cuCtxPushCurrent_v2, context = (Word)a)
OVERRIDE(cuLaunchKernel, )
OVERRIDE(cuLaunchKernelEx, )
OVERRIDE(cuMemAllocAsync, *a = address += 1 << 20)
OVERRIDE(cuMemFreeAsync, )
OVERRIDE(cuMemcpyDtoH_v2, )
OVERRIDE(cuMemcpyHtoD_v2, )
OVERRIDE(cuPointerGetAttribute, )
OVERRIDE(cuStreamGetCaptureInfo_v2, *(int *)b = 0)
OVERRIDE(cuStreamSynchronize, )
OVERRIDE(cuThreadExchangeStreamCaptureMode, )
