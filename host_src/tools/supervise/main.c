#include "supervise.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

bool fail(int fd, const char *what, const char *name)
{
    char text[2048];
    snprintf(text, sizeof text, "cannot %s %.1500s: %s", what, name, strerror(errno));
    ck_write_frame(fd, FAILED, text, strlen(text));
    return false;
}

static bool read_options(int argc, char **argv, struct job *job)
{
    size_t settings = 0;
    for (int option; (option = getopt(argc, argv, "+w:s:l:h:e:t:q:c")) != -1;) {
        switch (option) {
        case 'w': job->work = optarg; break;
        case 's': job->sent = optarg; break;
        case 'l': job->lock = optarg; break;
        case 'h': job->holder = optarg; break;
        case 'e': job->env[settings++] = optarg; break;
        case 't': job->timeout = atof(optarg); break;
        case 'q': job->silence = atof(optarg); break;
        case 'c': job->collect = true; break;
        default: return false;
        }
    }
    job->argv = argv + optind;
    return job->work && job->argv[0];
}

static int catch_signals(void)
{
    const int caught[] = {SIGCHLD, SIGHUP, SIGINT, SIGTERM};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < sizeof caught / sizeof *caught; i++)
        sigaddset(&set, caught[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

int main(int argc, char **argv)
{
    char *env[argc + 1];
    memset(env, 0, sizeof env);
    struct job job = {.env = env, .silence = 60};
    if (!read_options(argc, argv, &job)) {
        fputs("usage: supervise -w WORK [-s SENT] [-l LOCK -h HOLDER] [-e NAME=VALUE]...\n"
              "                 [-t TIMEOUT] [-q SILENCE] [-c] -- PROGRAM [ARGUMENT]...\n",
              stderr);
        return 2;
    }
    int signals = catch_signals();
    if (signals < 0)
        return !fail(STDOUT_FILENO, "watch", "signals");
    if (!folder_make(&job))
        return 1;
    struct child child;
    bool ran = child_start(&child, &job);
    if (ran) {
        ran = relay(&child, &job, signals).how != ABANDONED;
        ran = ran && (!job.collect || folder_collect(&job, signals));
    }
    folder_remove(job.work);
    return !ran;
}
