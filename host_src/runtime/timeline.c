/* Following commands to their end: for their times, and to know which step a hang is in. */
#include "runtime.h"

/* When the timeline is full, the last event of the same name takes the time, so sums stay true. */
static void record(ck_runtime *rt, const crosskern_event *event)
{
    enum { SPARE = 256 }; /* for names that first come after a long repeat */
    if (!rt->events && !(rt->events = ck_allocate(rt, CK_MOST_EVENTS, sizeof *rt->events)))
        return;
    for (size_t i = rt->event_count; rt->event_count >= CK_MOST_EVENTS - SPARE && i-- > 0;)
        if (rt->events[i].name == event->name && rt->events[i].kind == event->kind) {
            rt->events[i].ended += event->ended - event->started;
            return;
        }
    if (rt->event_count < CK_MOST_EVENTS)
        rt->events[rt->event_count++] = *event;
}

static uint64_t not_before(uint64_t time, uint64_t earlier)
{
    return time > earlier ? time : earlier;
}

bool ck_await_marks(ck_runtime *rt)
{
    int step = rt->step;
    bool fine = !rt->mark_count || !rt->backend->flush || rt->backend->flush(rt);
    for (int i = 0; i < rt->mark_count; i++) {
        crosskern_event *event = &rt->marks[i].event;
        if (rt->device.is_gpu || !rt->names_steps) /* a CPU may crash in the kernel meanwhile */
            ck_set_step(rt, rt->marks[i].step);
        fine = rt->backend->await(rt, &rt->marks[i]) && fine;
        if (!fine || !rt->timing)
            continue;
        /* Drivers leave out times that they did not take. */
        event->ended = not_before(event->ended, event->started);
        if (!event->submitted || event->submitted > event->started)
            event->submitted = event->started;
        if (!event->queued || event->queued > event->submitted)
            event->queued = event->submitted;
        if (event->ended)
            record(rt, event);
    }
    rt->mark_count = 0;
    ck_set_step(rt, step);
    return fine;
}

bool ck_finish(ck_runtime *rt)
{
    bool fine = ck_await_marks(rt);
    return rt->backend->finish(rt) && fine;
}

bool ck_open_mark(ck_runtime *rt, crosskern_event_kind kind, const char *name)
{
    if (!rt->timing && !(rt->names_steps && kind == CROSSKERN_KERNEL))
        return true;
    if (rt->mark_count == CK_MOST_MARKS && !ck_await_marks(rt))
        return false;
    ck_mark *mark = &rt->marks[rt->mark_count];
    mark->event = (crosskern_event){.kind = kind, .name = name};
    mark->step = rt->step;
    if (rt->backend->mark_start && !rt->backend->mark_start(rt, mark))
        return false;
    rt->mark = mark;
    return true;
}

bool ck_close_mark(ck_runtime *rt, bool enqueued)
{
    ck_mark *mark = rt->mark;
    if (!mark)
        return enqueued;
    rt->mark = NULL;
    rt->mark_count++;
    return (!rt->backend->mark_end || rt->backend->mark_end(rt, mark)) && enqueued;
}

/* Calls that were enqueued and not waited for share one timeline. */
void ck_restart_timeline(ck_runtime *rt)
{
    if (!rt->mark_count)
        rt->event_count = 0;
}

void ck_settle_timeline(ck_runtime *rt)
{
    uint64_t origin = UINT64_MAX;
    for (size_t i = 0; i < rt->event_count; i++)
        if (rt->events[i].queued < origin)
            origin = rt->events[i].queued;
    for (size_t i = 0; i < rt->event_count; i++) {
        rt->events[i].queued -= origin;
        rt->events[i].submitted -= origin;
        rt->events[i].started -= origin;
        rt->events[i].ended -= origin;
    }
}
