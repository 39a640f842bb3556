/* Running a program's steps in order. Only a repeat, or guards, make this wait for the device. */
#include "runtime.h"

#include <inttypes.h>

enum { GUARDED_PASSES = 4 }; /* the guards are then left until the repeat ends */

static bool launch_step(ck_runtime *rt, int index, bool guarded)
{
    const ck_step *step = &rt->program->steps[index];
    const ck_launch *launch = &rt->launches[index];
    if (launch->counts_passes && !ck_plan_step(rt, index))
        return false;
    if (launch->skipped)
        return true;
    /* Where a fault ends the context or the process, only a step that ran alone can be named. */
    bool alone = rt->names_steps && (rt->backend->faults_spread || !rt->device.is_gpu);
    ck_set_step(rt, index);
    return ck_open_mark(rt, CROSSKERN_KERNEL, step->kernel) &&
           ck_close_mark(rt, rt->backend->launch(rt, &rt->variant->kernels[index], step, launch)) &&
           (!alone || ck_await_marks(rt)) && (!guarded || ck_check_guards(rt, index, 1));
}

static bool repeat(ck_runtime *rt, int head)
{
    const ck_step *step = &rt->program->steps[head];
    const ck_launch *launch = &rt->launches[head];
    ck_slot *flag = &rt->slots[launch->flag];
    if (launch->skipped)
        return true;
    flag->count = 0;
    for (rt->pass = 0; rt->pass < launch->at_most; rt->pass++) {
        if (!ck_fill(rt, flag, 0))
            return false;
        for (int index = head + 1; index <= head + step->body; index++)
            if (!launch_step(rt, index, rt->guarded && rt->pass < GUARDED_PASSES))
                return false;
        ck_set_step(rt, head);
        if (!ck_read_count(rt, flag) || !ck_finish(rt))
            return false;
        if (!flag->count)
            break;
    }
    if (rt->guarded && !ck_check_guards(rt, head + 1, step->body))
        return false;
    return !flag->count ||
           ck_fail(rt, CROSSKERN_NOT_FINISHED,
                   "the flag was still set after %" PRId64 " passes, the bound\n"
                   "hint: raise at_most = \"%s\", or find why the kernels do not settle",
                   launch->at_most, step->at_most);
}

/* The inputs, outputs and constants are in place, and the steps are planned. */
bool ck_execute(ck_runtime *rt)
{
    if (!ck_fit_rest(rt) || !ck_initialize(rt))
        return false;
    for (int index = 0; index < rt->program->step_count; index++) {
        const ck_step *step = &rt->program->steps[index];
        if (!(step->kernel ? launch_step(rt, index, rt->guarded) : repeat(rt, index)))
            return false;
        index += step->body;
    }
    ck_set_step(rt, CK_NO_STEP);
    return !rt->names_steps || ck_await_marks(rt);
}
