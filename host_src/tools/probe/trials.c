/* Run commands side by side, each in its own session and under a deadline. */
#include "probe.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MOST_TRIALS = 128, AT_ONCE = 4, OUTPUT = 0, REPORT = 1, TICK_MS = 5, TIMED_OUT = -1 };
enum { BUSY_PATIENCE = 4 }; /* times the deadline, for a process that is slow and not stuck */

static const size_t kept_bytes[] = {[OUTPUT] = 256 << 10, [REPORT] = 4 << 20};

typedef struct {
    int descriptor;
    char *data;
    size_t size;
} Stream;

typedef struct {
    const char *name;
    List arguments, variables;
    int seconds;
    pid_t process; /* 0 unless running */
    double step_began, last_moved, last_checked;
    unsigned long long work;
    Stream streams[2];
} Trial;

static Trial trials[MOST_TRIALS + 1]; /* the last one takes the orders of any beyond the limit */
static Trial *latest = &trials[MOST_TRIALS];
static size_t queued, started;
static int seconds = 30;
static bool any_failed;
static const char *made_path = "";
static bool making_link;

void trial_seconds(const char *text)
{
    seconds = atoi(text);
}

void trial_begin(const char *name)
{
    latest = &trials[queued < MOST_TRIALS ? queued++ : MOST_TRIALS];
    latest->name = name;
    latest->seconds = seconds;
}

void trial_argument(const char *word)
{
    list_add(&latest->arguments, word);
}

void trial_variable(const char *assignment)
{
    list_add(&latest->variables, assignment);
}

void trial_link(const char *path)
{
    made_path = path;
    making_link = true;
}

void trial_file(const char *path)
{
    made_path = path;
    making_link = false;
}

/* Makes the link or file that was named last. A failure shows in the trial that needs it. */
void trial_content(const char *content)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", made_path);
    for (char *slash = folder; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(folder, 0700);
    }
    FILE *file = making_link ? NULL : fopen(made_path, "wx");
    if (making_link ? symlink(content, made_path) : !file || fputs(content, file) < 0)
        perror(made_path);
    if (file)
        fclose(file);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void become(const Trial *trial, int output, int report)
{
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    dup2(report, 3); /* never 3 itself: the output's pipe was made first */
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    for (size_t i = 0; i < trial->variables.count; i++) {
        char *variable = trial->variables.items[i];
        if (strchr(variable, '='))
            putenv(variable);
        else
            unsetenv(variable);
    }
    if (trial->arguments.count) {
        execvp(trial->arguments.items[0], trial->arguments.items);
        perror(trial->arguments.items[0]);
    }
    _exit(127);
}

static void start(Trial *trial)
{
    int output[2], report[2];
    if (pipe2(output, O_CLOEXEC) || pipe2(report, O_CLOEXEC) || (trial->process = fork()) < 0) {
        perror("cannot start a process");
        exit(1);
    }
    if (!trial->process)
        become(trial, output[1], report[1]);
    close(output[1]);
    close(report[1]);
    trial->streams[OUTPUT].descriptor = output[0];
    trial->streams[REPORT].descriptor = report[0];
    fcntl(output[0], F_SETFL, O_NONBLOCK);
    fcntl(report[0], F_SETFL, O_NONBLOCK);
    trial->step_began = trial->last_moved = trial->last_checked = now();
}

static void drain(Trial *trial, int which)
{
    static char piece[65536];
    Stream *stream = &trial->streams[which];
    if (stream->descriptor < 0)
        return;
    ssize_t length = read(stream->descriptor, piece, sizeof piece);
    if (!length) {
        close(stream->descriptor);
        stream->descriptor = -1;
    }
    if (length <= 0 || stream->size >= kept_bytes[which])
        return;
    stream->data = must(realloc(stream->data, stream->size + (size_t)length));
    memcpy(stream->data + stream->size, piece, (size_t)length);
    stream->size += (size_t)length;
    if (which == REPORT) /* The deadline is for each call into the driver. */
        trial->step_began = trial->last_moved = trial->last_checked = now();
}

/* A process stuck inside a kernel driver may never die, so nothing waits for it. */
static void finish(Trial *trial, int status)
{
    kill(-trial->process, SIGKILL);
    trial->process = 0;
    any_failed |= status != 0;
    put_text("trial");
    put_text(trial->name);
    put_number(status);
    for (int which = OUTPUT; which <= REPORT; which++) {
        Stream *stream = &trial->streams[which];
        drain(trial, which);
        put_bytes(stream->data, stream->size);
        free(stream->data);
        if (stream->descriptor >= 0)
            close(stream->descriptor);
    }
    put_end();
}

/* Page faults and processor time so far, which grow unless the process is stuck. */
static unsigned long long work_done(pid_t process)
{
    char path[32], line[1024] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", (int)process);
    FILE *file = fopen(path, "re");
    char *at = file && fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    if (file)
        fclose(file);
    enum { FIRST_COUNTER = 10, LAST_COUNTER = 17 }; /* as proc(5) numbers the fields */
    unsigned long long work = 0;
    for (int field = 3; at && field <= LAST_COUNTER && (at = strchr(at + 1, ' ')); field++)
        if (field >= FIRST_COUNTER)
            work += strtoull(at, NULL, 10);
    return work;
}

static bool overdue(Trial *trial)
{
    double time = now();
    if (time < trial->last_checked + 0.5)
        return false;
    trial->last_checked = time;
    unsigned long long work = work_done(trial->process);
    if (work != trial->work)
        trial->last_moved = time;
    trial->work = work;
    return time > trial->last_moved + trial->seconds ||
           time > trial->step_began + BUSY_PATIENCE * trial->seconds;
}

static void attend(Trial *trial)
{
    int status;
    drain(trial, OUTPUT);
    drain(trial, REPORT);
    if (waitpid(trial->process, &status, WNOHANG) == trial->process)
        finish(trial, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    else if (overdue(trial))
        finish(trial, TIMED_OUT);
}

/* Runs what was queued since the last time: "always", or "if-failed" for an earlier trial. */
void trials_run(const char *when)
{
    if (strcmp(when, "always") && !any_failed)
        started = queued;
    signal(SIGCHLD, SIG_DFL);
    for (;;) {
        struct pollfd waiting[2 * AT_ONCE];
        nfds_t count = 0;
        for (size_t i = 0; i < queued; i++) {
            Trial *trial = &trials[i];
            if (trial->process)
                attend(trial);
            if (i == started && count < 2 * AT_ONCE)
                start(&trials[started++]);
            for (int which = OUTPUT; trial->process && which <= REPORT; which++)
                waiting[count++] = (struct pollfd){trial->streams[which].descriptor, POLLIN, 0};
        }
        if (!count)
            return;
        poll(waiting, count, TICK_MS);
    }
}
