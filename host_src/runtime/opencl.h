/* What the files of the OpenCL backend share. They use OpenCL 1.2 only where the profile has it. */
#ifndef CK_OPENCL_H
#define CK_OPENCL_H

#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include "runtime.h"

typedef struct {
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
    uint64_t driver_key; /* tells this driver's compiled kernels from another's */
} ck_cl;

static inline ck_cl *ck_cl_of(const ck_runtime *rt)
{
    return rt->api;
}

#pragma GCC visibility push(hidden)

/* True for CL_SUCCESS. `subject` is the buffer that the call was about, or NULL. */
bool ck_cl_check(ck_runtime *rt, cl_int code, const char *call, const ck_slot *subject);
#define CK_CL(rt, subject, call, ...) ck_cl_check(rt, call(__VA_ARGS__), #call, subject)

/* Where the next command leaves its event, or NULL when nobody follows it. */
cl_event *ck_cl_event(ck_runtime *rt);

bool ck_cl_open(ck_runtime *rt, const crosskern_options *options);
void ck_cl_close(ck_runtime *rt);

bool ck_cl_build(ck_runtime *rt, ck_variant *variant, const char *options);
void ck_cl_discard(ck_runtime *rt, ck_variant *variant);
bool ck_cl_launch(ck_runtime *rt, ck_kernel *kernel, const ck_step *step, const ck_launch *launch);

bool ck_cl_allocate(ck_runtime *rt, ck_slot *slot);
void ck_cl_release(ck_runtime *rt, ck_slot *slot);
bool ck_cl_stage(ck_runtime *rt, ck_slot *slot);
bool ck_cl_check_lent(ck_runtime *rt, ck_slot *slot, void *handle);
bool ck_cl_write(ck_runtime *rt, ck_slot *slot, size_t offset, const void *data, size_t size);
bool ck_cl_read(ck_runtime *rt, ck_slot *slot, size_t offset, void *data, size_t size, bool last);
bool ck_cl_fill(ck_runtime *rt, ck_slot *slot, ck_bits pattern);
bool ck_cl_map(ck_runtime *rt, ck_slot *slot, bool reads, bool writes, size_t size);
bool ck_cl_unmap(ck_runtime *rt, ck_slot *slot);

#pragma GCC visibility pop

#endif
