/* Start the program, and end it with all that it started. */
#include "supervise.h"

#include "runtime/lock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef PR_SET_CHILD_SUBREAPER
#define PR_SET_CHILD_SUBREAPER 36
#endif

enum { READ_END, WRITE_END };

static void tell_holder(const char *holder, void *news)
{
    ck_write_frame(*(int *)news, WAITING, holder, strlen(holder));
}

static bool become(const struct job *job, int news)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (chdir(job->work) != 0)
        return fail(news, "enter", job->work);
    setenv("PWD", job->work, 1);
    for (char **setting = job->env; *setting; setting++)
        putenv(*setting);
    if (job->lock) {
        /* The program inherits the lock, so the turn lasts exactly as long as it does. */
        int lock = ck_lock_take(job->lock, job->holder, tell_holder, &news);
        if (lock < 0 || fcntl(lock, F_SETFD, 0) != 0)
            return fail(news, "take the GPU lock", job->lock);
    }
    ck_write_frame(news, STARTED, NULL, 0);
    if (strchr(job->argv[0], '/'))
        execv(job->argv[0], job->argv);
    else
        execvp(job->argv[0], job->argv);
    return fail(news, "start", job->argv[0]);
}

bool child_start(struct child *child, const struct job *job)
{
    int input[2], output[2], errors[2], news[2];
    /* Orphans then come to us, even those that left the program's process group. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (pipe2(input, O_CLOEXEC) || pipe2(output, O_CLOEXEC) || pipe2(errors, O_CLOEXEC) ||
        pipe2(news, O_CLOEXEC) || (child->pid = fork()) < 0)
        return fail(STDOUT_FILENO, "start", job->argv[0]);
    if (child->pid == 0) {
        dup2(input[READ_END], STDIN_FILENO);
        dup2(output[WRITE_END], STDOUT_FILENO);
        dup2(errors[WRITE_END], STDERR_FILENO);
        become(job, news[WRITE_END]);
        _exit(127);
    }
    close(input[READ_END]);
    close(output[WRITE_END]);
    close(errors[WRITE_END]);
    close(news[WRITE_END]);
    child->input = input[WRITE_END];
    child->output = output[READ_END];
    child->errors = errors[READ_END];
    child->news = news[READ_END];
    fcntl(child->input, F_SETFL, O_NONBLOCK);
    return true;
}

static pid_t parent_of(const char *pid)
{
    char path[300], stat[512] = "";
    int parent = 0;
    snprintf(path, sizeof path, "/proc/%s/stat", pid);
    int fd = open(path, O_RDONLY);
    if (fd < 0)
        return 0;
    const char *name_end = read(fd, stat, sizeof stat - 1) > 0 ? strrchr(stat, ')') : NULL;
    close(fd);
    return name_end && sscanf(name_end, ") %*c %d", &parent) == 1 ? parent : 0;
}

static void kill_children(void)
{
    DIR *proc = opendir("/proc");
    if (!proc)
        return;
    for (struct dirent *entry; (entry = readdir(proc));) {
        pid_t pid = atoi(entry->d_name);
        if (pid > 0 && parent_of(entry->d_name) == getpid())
            kill(pid, SIGKILL);
    }
    closedir(proc);
}

void child_kill_all(pid_t pid)
{
    kill(-pid, SIGKILL);
    /* A process that hangs inside a GPU driver cannot die, so this does not wait for ever. */
    for (int round = 0; round < 200; round++) {
        pid_t reaped;
        while ((reaped = waitpid(-1, NULL, WNOHANG)) > 0)
            continue;
        if (reaped < 0)
            return;
        kill_children();
        usleep(round < 10 ? 1000 : 10000);
    }
}
