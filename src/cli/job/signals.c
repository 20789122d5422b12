#include "cli/job/signals.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"

/* A scheduler signals a job's processes one by one, so the witness may get its copy a moment later. */
enum { WITNESS_PATIENCE_NS = 50 * 1000 * 1000 };

static _Noreturn void bear_witness(int socket, char **argv) {
    prctl(PR_SET_NAME, "signal-witness");
    for (char **argument = argv + 1; *argument; argument++) memset(*argument, 0, strlen(*argument));
    memset(argv[0], '-', strlen(argv[0]));
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++) {
        if (descriptor != socket) close(descriptor);
    }
    for (int number = 0; read(socket, &number, sizeof(number)) == sizeof(number);) {
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, number);
        bool seen = sigtimedwait(&one, NULL, &(struct timespec){0, WITNESS_PATIENCE_NS}) == number;
        send(socket, &seen, sizeof(seen), MSG_NOSIGNAL);
    }
    _exit(0);
}

int signals_named(const char *typed) {
    static const struct {
        const char *name;
        int number;
    } names[] = {{"HUP", SIGHUP},   {"INT", SIGINT},   {"QUIT", SIGQUIT}, {"ABRT", SIGABRT},
                 {"KILL", SIGKILL}, {"USR1", SIGUSR1}, {"USR2", SIGUSR2}, {"ALRM", SIGALRM},
                 {"TERM", SIGTERM}, {"STOP", SIGSTOP}, {"XCPU", SIGXCPU}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcasecmp(typed + (strncasecmp(typed, "SIG", 3) ? 0 : 3), names[i].name) == 0) return names[i].number;
    }
    char *rest = NULL;
    long number = strtol(typed, &rest, 10);
    return !*rest && number > 0 && number <= SIGRTMAX ? (int)number : 0;
}

void signals_take(struct signals *signals, char **argv) {
    static const int numbers[] = {SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGUSR1, SIGUSR2, SIGALRM,
                                  SIGXCPU, SIGABRT, SIGWINCH, SIGURG,  SIGPIPE, SIGXFSZ, SIGCHLD};
    sigemptyset(&signals->taken);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) sigaddset(&signals->taken, numbers[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++) sigaddset(&signals->taken, number);
    sigprocmask(SIG_BLOCK, &signals->taken, &signals->usual_mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &signals->usual_child_action);

    int ends[2] = {-1, -1};
    signals->witness = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    close(ends[signals->witness != 0]);
    if (signals->witness == 0) bear_witness(ends[1], argv);
    signals->socket = ends[0];
}

void signals_restore(const struct signals *signals) {
    sigaction(SIGCHLD, &signals->usual_child_action, NULL);
    sigprocmask(SIG_SETMASK, &signals->usual_mask, NULL);
}

static bool reached_the_group(const struct signals *signals, int number) {
    bool seen = false;
    return send(signals->socket, &number, sizeof(number), MSG_NOSIGNAL) > 0 &&
           read(signals->socket, &seen, sizeof(seen)) > 0 && seen;
}

int signals_wait(struct signals *signals, pid_t job, double seconds) {
    siginfo_t origin;
    struct timespec patience = {seconds >= 1, seconds >= 1 ? 0 : (long)(seconds * 1e9)};
    int number = sigtimedwait(&signals->taken, &origin, &patience);
    signals->was_interrupted |= number == SIGINT && origin.si_code == SI_KERNEL;
    /* SIGPIPE and SIGXFSZ are answers to a write of our own. */
    if (number <= 0 || number == SIGCHLD || number == SIGPIPE || number == SIGXFSZ) return 0;
    if (job && (!reached_the_group(signals, number) || getpgid(job) != getpgrp())) kill(job, number);
    return number;
}

void signals_release(struct signals *signals) {
    close(signals->socket);
    if (signals->witness <= 0) return;
    kill(signals->witness, SIGKILL);
    waitpid(signals->witness, NULL, 0);
}

/* A shell goes on with its loop if the command that was running when Ctrl-C came exits, with whatever status. Where the
 * signal is ignored, it does nothing here either. */
void signals_end_if_interrupted(const struct signals *signals) {
    if (!signals->was_interrupted) return;
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, SIGINT);
    raise(SIGINT);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
}
