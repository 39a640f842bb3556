/* A thread that outlives a hung kernel. Leaving the process is the only way to stop one. */
#undef _GNU_SOURCE
#define _GNU_SOURCE
#include "main.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "frame.h"
#include "wire.h"

enum { TICK_MS = 50, TICKS_TO_CLOSE = 40, EXIT_FAILED = 5, EXIT_TIMED_OUT = 6 };

static struct {
    pthread_mutex_t mutex; /* whoever holds it while `activity` is set may write to `output` */
    int input, output;
    const ck_runtime *rt;
    const char *volatile activity;
    uint64_t deadline, allowed_ms;
    bool idle;
} dog = {.mutex = PTHREAD_MUTEX_INITIALIZER};

bool ck_send_error(int output, uint32_t status, int step, uint32_t flags, const char *message)
{
    ck_wire_error error = {status, step, flags};
    ck_frame header = {CK_ERROR, (uint32_t)(sizeof error + strlen(message))};
    struct iovec pieces[] = {
        {&header, sizeof header}, {&error, sizeof error}, {(void *)message, strlen(message)}};
    return ck_write_pieces(output, pieces, CK_COUNT(pieces));
}

static int step_now(void)
{
    return dog.rt ? __atomic_load_n(&dog.rt->step, __ATOMIC_RELAXED) : CK_NO_STEP;
}

static void *watch(void *unused)
{
    for (int ticks_closed = 0;;) {
        struct pollfd input = {.fd = ticks_closed ? -1 : dog.input, .events = POLLRDHUP};
        if (poll(&input, 1, TICK_MS) > 0 || ticks_closed)
            ticks_closed++;
        pthread_mutex_lock(&dog.mutex);
        /* Between jobs the main thread sees the end too, and gets a moment to leave in order. */
        if (ticks_closed > (dog.idle ? TICKS_TO_CLOSE : 0))
            _exit(dog.idle ? 0 : EXIT_FAILED);
        if (dog.activity && ck_now() > dog.deadline) {
            char message[128];
            snprintf(message, sizeof message, "%s after %g s", dog.activity,
                     (double)dog.allowed_ms / 1000);
            ck_send_error(dog.output, CK_TIMED_OUT, step_now(), CK_ERROR_FATAL, message);
            _exit(EXIT_TIMED_OUT);
        }
        pthread_mutex_unlock(&dog.mutex);
    }
    return unused;
}

/* On a CPU device a kernel's stray access is the program's own. */
static void on_crash(int number)
{
    static bool reported;
    const char *activity = dog.activity;
    if (__atomic_test_and_set(&reported, __ATOMIC_SEQ_CST))
        sleep(1); /* another thread of the same kernel is writing the report */
    else if (activity)
        ck_send_error(dog.output, CK_CRASHED, step_now(), CK_ERROR_FATAL,
                      number == SIGSEGV  ? "SIGSEGV"
                      : number == SIGBUS ? "SIGBUS"
                      : number == SIGILL ? "SIGILL"
                                         : "SIGABRT");
    signal(number, SIG_DFL);
    raise(number);
}

bool ck_watchdog_start(int input, int output)
{
    const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGABRT};
    pthread_t thread;
    dog.input = input;
    dog.output = output;
    for (int i = 0; i < CK_COUNT(crashes); i++)
        signal(crashes[i], on_crash);
    return pthread_create(&thread, NULL, watch, NULL) == 0 && pthread_detach(thread) == 0;
}

void ck_watchdog_follow(const ck_runtime *rt)
{
    pthread_mutex_lock(&dog.mutex);
    dog.rt = rt;
    pthread_mutex_unlock(&dog.mutex);
}

/* Nobody else may write to the output until it is disarmed. */
void ck_watchdog_arm(const char *activity, uint64_t milliseconds)
{
    pthread_mutex_lock(&dog.mutex);
    dog.activity = activity;
    dog.allowed_ms = milliseconds;
    dog.deadline = milliseconds < UINT64_MAX >> 21 ? ck_now() + milliseconds * 1000000 : UINT64_MAX;
    pthread_mutex_unlock(&dog.mutex);
}

void ck_watchdog_disarm(void)
{
    ck_watchdog_arm(NULL, 0);
}

void ck_watchdog_idle(bool idle)
{
    pthread_mutex_lock(&dog.mutex);
    dog.idle = idle;
    pthread_mutex_unlock(&dog.mutex);
}
