/* Which device to use. A profile that expects a GPU never gets a CPU unasked. */
#undef _GNU_SOURCE
#define _GNU_SOURCE
#include "runtime.h"

#include <stdlib.h>
#include <string.h>

static int refuse(ck_runtime *rt, const ck_device *devices, int count)
{
    for (int i = 0; i < count; i++)
        ck_fail_more(rt, "\n%d: %s (%s)", i, devices[i].name,
                     devices[i].is_gpu ? "GPU" : "not a GPU");
    return -1;
}

static int named(const char *wanted, const ck_device *devices, int count)
{
    char *end;
    long index = strtol(wanted, &end, 10);
    if (!*end && index >= 0 && index < count)
        return (int)index;
    /* A lone digit is an index, even where a name holds it. "3090" is part of a name. */
    for (int i = 0; i < count && (*end || wanted[1]); i++)
        if (strcasestr(devices[i].name, wanted))
            return i;
    return -1;
}

int ck_choose_device(ck_runtime *rt, const crosskern_options *options, const ck_device *devices,
                     int count)
{
    /* The variables let `exec` choose for an application that has no flags of its own. */
    const char *wanted = options->device, *allow_cpu = getenv("CROSSKERN_ALLOW_CPU");
    if (!(wanted && *wanted) && !options->context && !options->queue)
        wanted = getenv("CROSSKERN_DEVICE");
    if (wanted && *wanted) {
        int index = named(wanted, devices, count);
        if (index >= 0)
            return index;
        ck_fail(rt, CROSSKERN_BAD_ARGUMENT,
                "no %s device matches '%s'\nhint: give part of one of these names, or its index",
                rt->backend->name, wanted);
        return refuse(rt, devices, count);
    }
    for (int i = 0; i < count; i++)
        if (devices[i].is_gpu)
            return i;
    if (options->allow_cpu || rt->program->board.any_device || (allow_cpu && *allow_cpu == '1'))
        return 0;
    ck_fail(rt, CROSSKERN_NO_DEVICE,
            "%s shows no GPU, and the board's profile expects one\n"
            "hint: crosskern's doctor says why; to use another device, name it with --device",
            rt->backend->name);
    return refuse(rt, devices, count);
}
