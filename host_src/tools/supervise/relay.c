/* Carry the program's streams. Nothing here blocks, so a deadline or a lost connection is seen
 * whether or not the program reads its input and the workstation reads the output. */
#include "supervise.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { FRAME_ROOM = sizeof(ck_frame) + LARGEST_FRAME };

struct queue {
    size_t size;
    char bytes[INPUT_WINDOW + FRAME_ROOM];
};

static struct queue incoming, outgoing, input;
static bool input_ended;
static double last_heard;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void drop(struct queue *queue, size_t size)
{
    queue->size -= size;
    memmove(queue->bytes, queue->bytes + size, queue->size);
}

static void append(struct queue *queue, const void *data, size_t size)
{
    memcpy(queue->bytes + queue->size, data, size);
    queue->size += size;
}

static void say(uint32_t kind, const void *data, size_t size)
{
    append(&outgoing, &(ck_frame){kind, (uint32_t)size}, sizeof(ck_frame));
    append(&outgoing, data, size);
}

static bool failed(ssize_t count)
{
    return count < 0 && errno != EAGAIN && errno != EINTR;
}

static void finish(int *fd)
{
    close(*fd);
    *fd = -1;
}

/* Takes the frames that have come whole. False once the workstation is gone or makes no sense. */
static bool hear(struct queue *wanted)
{
    ssize_t count = read(STDIN_FILENO, incoming.bytes + incoming.size, FRAME_ROOM);
    if (count <= 0)
        return count < 0 && !failed(count);
    incoming.size += (size_t)count;
    last_heard = now();
    for (ck_frame frame; incoming.size >= sizeof frame; drop(&incoming, sizeof frame + frame.size)) {
        memcpy(&frame, incoming.bytes, sizeof frame);
        if (frame.size > LARGEST_FRAME)
            return false;
        if (incoming.size < sizeof frame + frame.size)
            break;
        struct queue *queue = frame.kind == INPUT ? &input : frame.kind == WANTED ? wanted : NULL;
        if (queue && queue->size + frame.size > INPUT_WINDOW)
            return false;
        if (queue)
            append(queue, incoming.bytes + sizeof frame, frame.size);
        input_ended |= frame.kind == INPUT_END;
    }
    return true;
}

static bool speak(void)
{
    ssize_t count = write(STDOUT_FILENO, outgoing.bytes, outgoing.size);
    if (count > 0)
        drop(&outgoing, (size_t)count);
    return !failed(count);
}

static void feed(int *fd)
{
    ssize_t count = write(*fd, input.bytes, input.size);
    if (failed(count))
        finish(fd);
    if (count > 0) {
        drop(&input, (size_t)count);
        say(TAKEN, &(uint32_t){(uint32_t)count}, sizeof(uint32_t));
    }
}

static void pass_on(int *fd, uint32_t kind)
{
    static char data[LARGEST_FRAME];
    ssize_t count = read(*fd, data, sizeof data);
    if (count > 0)
        say(kind, data, (size_t)count);
    else if (count == 0 || failed(count))
        finish(fd);
}

/* True when the news is that the program has started. */
static bool pass_on_news(int *fd)
{
    ck_frame frame;
    char text[4096];
    if (!ck_read_all(*fd, &frame, sizeof frame) || frame.size > sizeof text ||
        !ck_read_all(*fd, text, frame.size)) {
        finish(fd);
        return false;
    }
    say(frame.kind, text, frame.size);
    return frame.kind == STARTED;
}

static bool told_to_stop(int signals)
{
    struct signalfd_siginfo signal;
    return read(signals, &signal, sizeof signal) > 0 && signal.ssi_signo != SIGCHLD;
}

static bool has_ended(pid_t pid, struct ending *ending)
{
    int status;
    for (pid_t reaped; (reaped = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (reaped == pid) {
            *ending = WIFSIGNALED(status) ? (struct ending){SIGNALLED, WTERMSIG(status)}
                                          : (struct ending){EXITED, WEXITSTATUS(status)};
            return true;
        }
    }
    return false;
}

static int milliseconds_until(double moment)
{
    double left = moment - now();
    return left <= 0 ? 0 : left > 1 ? 1000 : (int)(left * 1000) + 1;
}

struct ending relay(struct child *child, const struct job *job, int signals)
{
    enum { FROM, TO, SIGNALS, NEWS, IN, OUT, ERR, COUNT };
    const int flags = fcntl(STDOUT_FILENO, F_GETFL);
    fcntl(STDOUT_FILENO, F_SETFL, flags | O_NONBLOCK);
    struct ending ending = {ABANDONED, 0};
    bool running = true, reported = false, connected = true;
    double deadline = 0;
    last_heard = now();
    while (connected && !(reported && outgoing.size == 0)) {
        if (child->input >= 0 && input_ended && input.size == 0)
            finish(&child->input);
        /* Each round adds at most two full frames and a few small ones. */
        bool room = !reported && outgoing.size < FRAME_ROOM;
        struct pollfd watched[COUNT] = {
            [FROM] = {STDIN_FILENO, POLLIN, 0},
            [TO] = {outgoing.size ? STDOUT_FILENO : -1, POLLOUT, 0},
            [SIGNALS] = {signals, POLLIN, 0},
            [NEWS] = {room ? child->news : -1, POLLIN, 0},
            [IN] = {room && running && input.size ? child->input : -1, POLLOUT, 0},
            [OUT] = {room ? child->output : -1, POLLIN, 0},
            [ERR] = {room ? child->errors : -1, POLLIN, 0},
        };
        int pause = running && deadline ? milliseconds_until(deadline) : running || !room ? 1000 : 0;
        if (poll(watched, COUNT, pause) < 0)
            continue;
        if (watched[NEWS].revents && pass_on_news(&child->news) && job->timeout > 0)
            deadline = now() + job->timeout;
        if (watched[IN].revents)
            feed(&child->input);
        if (watched[OUT].revents)
            pass_on(&child->output, OUTPUT);
        if (watched[ERR].revents)
            pass_on(&child->errors, ERRORS);
        bool drained = !(watched[NEWS].revents | watched[OUT].revents | watched[ERR].revents);
        if (!running && room && drained) {
            say(ENDED, &ending, sizeof ending);
            reported = true;
        }
        connected = !(watched[SIGNALS].revents && told_to_stop(signals)) &&
                    (!watched[FROM].revents || hear(NULL)) && (outgoing.size == 0 || speak()) &&
                    now() - last_heard < job->silence;
        if (running && (has_ended(child->pid, &ending) || (deadline && now() >= deadline))) {
            if (ending.how == ABANDONED)
                ending.how = TIMED_OUT;
            child_kill_all(child->pid);
            running = false;
        }
    }
    if (running)
        child_kill_all(child->pid);
    fcntl(STDOUT_FILENO, F_SETFL, flags);
    return connected ? ending : (struct ending){ABANDONED, 0};
}

bool await_wanted(unsigned char *wanted, size_t count, const struct job *job, int signals)
{
    static struct queue answer;
    while (answer.size < count) {
        struct pollfd watched[] = {{STDIN_FILENO, POLLIN, 0}, {signals, POLLIN, 0}};
        input.size = 0;
        if (poll(watched, 2, (int)(job->silence * 1000)) == 0 ||
            (watched[1].revents && told_to_stop(signals)) ||
            (watched[0].revents && !hear(&answer)))
            return false;
    }
    memcpy(wanted, answer.bytes, count);
    return true;
}
