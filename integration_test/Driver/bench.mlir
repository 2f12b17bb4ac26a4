// RUN: raddle bench %s --device sim --input random | FileCheck %s --check-prefix=SIM
// SIM:      @twice: floor 2.{{[0-9]+}} us on sm_90a
// SIM-NEXT: kernel {{.*}} floor (us)  bound  warp instructions
// SIM-NOT:  median

// The code that a GPU takes, with a copy of the simulator that does not say
// what it is. Its times mean nothing.
// RUN: sed s/raddleSimStats/raddleSimHides/ %sim > %t.so
// RUN: env RADDLE_SIM=%t.so raddle bench %s --device sim --input random --warmup 1 --runs 2 --stats %t.json \
// RUN:   | FileCheck %s --check-prefix=GPU
// RUN: FileCheck %s --check-prefix=STATS < %t.json
// GPU: @twice: median {{.*}} us, from {{.*}}, over 2 runs with a flushed L2
// GPU: kernel {{.*}} time (us)
// STATS: "device": "gpu",
// STATS: "time_us":
// STATS: "leaked_device_bytes": 0,
// STATS: "median_us":
// STATS: "peak_device_bytes": 8000,

func.func @twice(%x: tensor<1000xf32>) -> tensor<1000xf32> {
  %y = arith.addf %x, %x : tensor<1000xf32>
  return %y : tensor<1000xf32>
}
