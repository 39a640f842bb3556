/* Working out launches, within the limits of the kernel, the device and the profile. */
#include "runtime.h"

#include <inttypes.h>
#include <string.h>

enum { USUAL_GROUP = 256, USUAL_WIDTH = 32 };

static size_t within(size_t device_limit, size_t profile_limit)
{
    return profile_limit && profile_limit < device_limit ? profile_limit : device_limit;
}

static const char *who_limits(const ck_runtime *rt, size_t limit, size_t profile_limit)
{
    return limit == profile_limit ? "the board's profile" : rt->device.name;
}

static bool evaluate_int(ck_runtime *rt, ck_launch *launch, ck_expression expression,
                         int64_t least, int64_t *value)
{
    launch->counts_passes |= ck_mentions(expression, strlen(expression), "iteration");
    if (!ck_evaluate(rt, expression, value))
        return false;
    if (*value >= least && *value <= INT32_MAX)
        return true;
    return ck_fail(rt, CROSSKERN_BAD_ARGUMENT,
                   "'%s' is %" PRId64 ", which is not from %" PRId64 " to %d", expression, *value,
                   least, INT32_MAX);
}

static void choose_group(const ck_runtime *rt, const ck_kernel *kernel, ck_launch *launch)
{
    const ck_board *board = &rt->program->board;
    size_t room = within(within(kernel->work_group, board->work_group), USUAL_GROUP);
    bool flat = launch->global[1] == 1 && launch->global[2] == 1;
    for (int axis = 0; axis < 3; axis++) {
        size_t most = within(within(room, rt->device.work_items[axis]), board->work_items[axis]);
        size_t size = 1;
        if (axis == 0 && !flat)
            most = within(most, USUAL_WIDTH);
        while (launch->global[axis] > 1 && size * 2 <= most)
            size *= 2;
        room /= size;
        launch->local[axis] = kernel->required_group[0] ? kernel->required_group[axis] : size;
    }
}

static bool check_group(ck_runtime *rt, const ck_kernel *kernel, const ck_launch *launch)
{
    const ck_board *board = &rt->program->board;
    const size_t *local = launch->local, *required = kernel->required_group;
    size_t most = within(kernel->work_group, board->work_group);
    if (local[0] > most || local[1] > most / local[0] || local[2] > most / local[0] / local[1])
        return ck_fail(rt, CROSSKERN_UNSUPPORTED,
                       "a work-group of %zux%zux%zu is too large: %s allows this kernel %zu "
                       "work-items\nhint: lower 'local'",
                       local[0], local[1], local[2], who_limits(rt, most, board->work_group), most);
    for (int axis = 0; axis < 3; axis++) {
        most = within(rt->device.work_items[axis], board->work_items[axis]);
        if (local[axis] > most)
            return ck_fail(rt, CROSSKERN_UNSUPPORTED,
                           "a work-group of %zux%zux%zu is too large: %s allows %zu work-items "
                           "along axis %d\nhint: put the larger size first in 'local'",
                           local[0], local[1], local[2],
                           who_limits(rt, most, board->work_items[axis]), most, axis);
    }
    if (required[0] && memcmp(required, local, sizeof launch->local) != 0)
        return ck_fail(rt, CROSSKERN_UNSUPPORTED,
                       "the kernel requires a work-group of %zux%zux%zu, and 'local' is "
                       "%zux%zux%zu", required[0], required[1], required[2], local[0], local[1],
                       local[2]);
    return true;
}

static bool plan_sizes(ck_runtime *rt, const ck_step *step, const ck_kernel *kernel,
                       ck_launch *launch)
{
    for (int axis = 0; axis < 3; axis++) {
        int64_t global = 1;
        if (step->global[axis] && !evaluate_int(rt, launch, step->global[axis], 0, &global))
            return false;
        launch->global[axis] = (size_t)global;
        launch->skipped |= global == 0;
    }
    if (launch->skipped)
        return true;
    choose_group(rt, kernel, launch);
    for (int axis = 0; axis < 3; axis++) {
        int64_t local = step->local[0] ? 1 : (int64_t)launch->local[axis];
        if (step->local[axis] && !evaluate_int(rt, launch, step->local[axis], 1, &local))
            return false;
        size_t size = launch->local[axis] = (size_t)local;
        launch->global[axis] = (launch->global[axis] + size - 1) / size * size;
    }
    return check_group(rt, kernel, launch);
}

static bool plan_arguments(ck_runtime *rt, const ck_step *step, const ck_kernel *kernel,
                           ck_launch *launch)
{
    uint64_t asked = 0;
    for (int i = 0; i < step->arg_count; i++) {
        const ck_argument *argument = &step->args[i];
        bool is_local = argument->kind == CK_ARG_LOCAL;
        int64_t value;
        if (argument->kind != CK_ARG_INT && !is_local)
            continue;
        if (!evaluate_int(rt, launch, argument->text, is_local ? 0 : INT32_MIN, &value))
            return false;
        launch->args[i].bits = (ck_bits)value;
        asked += is_local ? (uint64_t)value : 0;
    }
    size_t profile_limit = rt->program->board.local_memory;
    size_t most = within(rt->device.local_memory, profile_limit);
    if (asked + kernel->local_memory > most)
        return ck_fail(rt, CROSSKERN_UNSUPPORTED,
                       "it needs %" PRIu64 " bytes of local memory, and %s has %zu\n"
                       "hint: make the kernel's local arrays smaller",
                       asked + kernel->local_memory, who_limits(rt, most, profile_limit), most);
    launch->local_bytes = (size_t)asked;
    return true;
}

bool ck_plan_step(ck_runtime *rt, int index)
{
    const ck_step *step = &rt->program->steps[index];
    const ck_kernel *kernel = &rt->variant->kernels[index];
    ck_launch *launch = &rt->launches[index];
    int64_t wanted = 1;
    ck_set_step(rt, index);
    rt->variant->kernels[index].epoch = 0;
    if (step->when) {
        launch->counts_passes |= ck_mentions(step->when, strlen(step->when), "iteration");
        if (!ck_evaluate(rt, step->when, &wanted))
            return false;
    }
    launch->skipped = !wanted;
    if (launch->skipped)
        return true;
    if (!step->kernel)
        return ck_evaluate(rt, step->at_most, &launch->at_most);
    return plan_sizes(rt, step, kernel, launch) &&
           (launch->skipped || plan_arguments(rt, step, kernel, launch));
}

/* Plans every step before the first runs, so that a refused call changes nothing. */
bool ck_plan(ck_runtime *rt)
{
    if (rt->planned)
        return true;
    rt->pass = 0;
    for (int index = 0; index < rt->program->step_count; index++) {
        if (!ck_plan_step(rt, index))
            return false;
        if (rt->launches[index].skipped)
            index += rt->program->steps[index].body;
    }
    ck_set_step(rt, CK_NO_STEP);
    return rt->planned = true;
}
