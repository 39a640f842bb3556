/* A stand-in for Arm's libmali on an RK3288: OpenCL 1.1 with that GPU's limits, computed by PoCL.
 *
 * The platform and the device are our own objects. All others are PoCL's, with our dispatch table
 * put into those whose calls we check, so the real PoCL can serve in the same process too.
 * The MALI_* macros come from the compiler's command line.
 */
#ifndef STANDIN_H
#define STANDIN_H

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_icd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { MOST_GROUP = 256, LOCAL_MEMORY = 32 << 10, MOST_ALLOCATION = 256 << 20 };
extern const size_t most_items[3];

extern const cl_icd_dispatch dispatch;
extern const cl_icd_dispatch *pocl;
extern cl_device_id pocl_device;
extern const cl_device_id our_device;

/* Crashes or hangs if this build was told to in `place`. */
void trouble(const char *place);

cl_int answer(const void *value, size_t size, size_t room, void *out, size_t *size_out);

#endif
