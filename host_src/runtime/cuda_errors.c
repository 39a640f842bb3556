/* CUDA's errors, with their usual causes. */
#include "cuda_backend.h"

#include <string.h>

typedef struct {
    CUresult code;
    crosskern_status status;
    const char *meaning, *hint;
} known_error;

static const char ADD_SM[] = "add this GPU's SM to 'sms' under [cuda] in the profile";

static const known_error KNOWN[] = {
    {CUDA_ERROR_STUB_LIBRARY, CROSSKERN_NO_DEVICE,
     "the libcuda that was loaded is the toolkit's stub, not the driver",
     "take the stubs folder off LD_LIBRARY_PATH and ld.so.conf, and install the NVIDIA driver"},
    {CUDA_ERROR_NO_DEVICE, CROSSKERN_NO_DEVICE, "the NVIDIA driver found no GPU",
     "see what nvidia-smi says, and look at CUDA_VISIBLE_DEVICES and /dev/nvidia*"},
    {CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, CROSSKERN_NO_DEVICE,
     "libcuda and the NVIDIA kernel module are of different versions",
     "reboot after an upgrade of the driver"},
    {CUDA_ERROR_OUT_OF_MEMORY, CROSSKERN_NO_MEMORY, "the GPU is out of memory",
     "work on smaller pieces, or stop other programs that use the GPU"},
    {CUDA_ERROR_NO_BINARY_FOR_GPU, CROSSKERN_DEVICE_FAILED,
     "the kernels were not built for this GPU's SM", ADD_SM},
    {CUDA_ERROR_INVALID_PTX, CROSSKERN_DEVICE_FAILED,
     "the driver cannot compile the kernels' PTX for this GPU's SM", ADD_SM},
    {CUDA_ERROR_JIT_COMPILER_NOT_FOUND, CROSSKERN_DEVICE_FAILED,
     "the kernels were not built for this GPU's SM, and the driver has no PTX compiler", ADD_SM},
    {CUDA_ERROR_UNSUPPORTED_PTX_VERSION, CROSSKERN_DEVICE_FAILED,
     "the kernels come from a compiler that is newer than the driver",
     "set 'version' under [cuda] in the profile to the driver's, and add this GPU's SM to 'sms'"},
    {CUDA_ERROR_INVALID_IMAGE, CROSSKERN_DEVICE_FAILED, "the driver cannot read the kernels",
     "set 'version' under [cuda] in the profile to the driver's"},
    {CUDA_ERROR_NOT_FOUND, CROSSKERN_BUILD_FAILED, "the compiled module has no such kernel", NULL},
    {CUDA_ERROR_ILLEGAL_ADDRESS, CROSSKERN_DEVICE_FAILED, "a kernel used an illegal address",
     "look for an index out of bounds, or a host pointer handed to the kernel; crosskern's check "
     "finds the line"},
    {CUDA_ERROR_MISALIGNED_ADDRESS, CROSSKERN_DEVICE_FAILED, "a kernel used a misaligned address",
     "look for a wide load, store or atomic on narrower data, such as a 32-bit atomic on bytes"},
    {CUDA_ERROR_LAUNCH_TIMEOUT, CROSSKERN_DEVICE_FAILED, "the display's watchdog stopped a kernel",
     "split the work into shorter launches"},
    {CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, CROSSKERN_UNSUPPORTED,
     "the work-group needs too many registers", "lower 'local'"},
    {CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, CROSSKERN_UNSUPPORTED,
     "the GPU cannot hold all the groups of this cooperative launch at once",
     "size 'global' by compute_units"},
};

static const char *name_of(CUresult code)
{
    const char *name = NULL;
    if (code == CUDA_ERROR_STUB_LIBRARY) /* a stub cannot name even this one */
        return "CUDA_ERROR_STUB_LIBRARY";
    return cuGetErrorName(code, &name) == CUDA_SUCCESS && name ? name : "an unknown error";
}

bool ck_cu_check(ck_runtime *rt, CUresult code, const char *call, const ck_slot *subject)
{
    if (code == CUDA_SUCCESS)
        return true;
    if (rt->status != CROSSKERN_OK)
        return false;
    known_error error = {code, CROSSKERN_DEVICE_FAILED, "the driver reported a fault", NULL};
    if (strcmp(call, "cuInit") == 0)
        error = (known_error){code, CROSSKERN_NO_DEVICE, "the NVIDIA driver did not start", NULL};
    for (int i = 0; i < CK_COUNT(KNOWN); i++)
        if (KNOWN[i].code == code)
            error = KNOWN[i];
    ck_fail(rt, error.status, "%s: %s gave %s (%d)", error.meaning, call, name_of(code), code);
    if (subject)
        ck_fail_more(rt, " for '%s', of %zu bytes", subject->buffer->name, subject->bytes);
    if (strcmp(call, "cuModuleLoadData") == 0)
        ck_fail_more(rt, " on %s, sm_%d, with a driver for %s", rt->device.name, ck_cu_of(rt)->sm,
                     rt->device.driver);
    if (error.hint)
        ck_fail_more(rt, "\nhint: %s", error.hint);
    return false;
}
