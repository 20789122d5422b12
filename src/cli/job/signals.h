/* Gives the job each signal exactly once. One sent to `stanch` alone is passed on; one sent to the whole process group,
 * such as Ctrl-C, has reached the job already. A second process in the group, the witness, tells the two apart. */
#ifndef STANCH_CLI_JOB_SIGNALS_H
#define STANCH_CLI_JOB_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

struct signals {
    sigset_t taken;
    sigset_t usual_mask;
    struct sigaction usual_child_action;
    pid_t witness;
    int socket;
    bool was_interrupted; /* by Ctrl-C at the terminal */
};

/* The number of a signal that is typed as USR1, SIGUSR1 or 10; 0 if it is none. */
int signals_named(const char *typed);
/* Blocks the signals and starts the witness, which wipes its copy of `argv` so that `pkill -f stanch` misses it. */
void signals_take(struct signals *signals, char **argv);
/* For the job's process, before exec. */
void signals_restore(const struct signals *signals);
/* Waits so long, or a second at most. Returns the signal that came, or 0. Unless `job` is 0, it is passed on where that
 * is due. */
int signals_wait(struct signals *signals, pid_t job, double seconds);
void signals_release(struct signals *signals);
/* Ends this process by SIGINT, as the job would have. */
void signals_end_if_interrupted(const struct signals *signals);

#endif
