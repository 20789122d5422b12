#include "agent/core/agent.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "agent/core/stop_mark.h"
#include "base/file.h"
#include "base/text.h"
#include "record/broker.h"
#include "record/facts.h"

static struct stat standard_error;
static char mark[PATH_MAX];
static bool took_spare;

void stop_mark_start(void) { fstat(STDERR_FILENO, &standard_error); }

void stop_mark_restart(void) {
    mark[0] = '\0';
    took_spare = false;
}

/* Another process may have found the spare gone, and so depends on this mark. */
void stop_mark_unmark(void) {
    if (mark[0] && !took_spare) broker_unlink(mark);
    stop_mark_restart();
}

/* A name needs no descriptor and no room for data, and a file that exists already needs no inode. */
bool stop_mark_mark(const char *reason) {
    static char spare[PATH_MAX];
    if (!agent.folder[0] || took_spare) return true;
    stop_mark_unmark();
    TEXT_SET(mark, "%s/%s" STOPPED_SUFFIX, agent.folder, agent.name);
    if (broker_append(mark, reason, strlen(reason))) return true;
    broker_unlink(mark);
    TEXT_SET(mark, "%s/%s" STOPPED_REASON "%.100s", agent.folder, agent.name, reason);
    for (char *slash = mark + strlen(agent.folder) + 1; (slash = strchr(slash, '/'));) *slash = ' ';
    TEXT_APPEND(mark, STOPPED_SUFFIX);
    if (mknod(mark, S_IFREG | 0600, 0) == 0 || broker_append(mark, "", 0)) return true;
    TEXT_SET(spare, "%s/" SPARE_FILE, agent.folder);
    took_spare = broker_rename(spare, mark);
    return took_spare;
}

/* By now the descriptor may be one of the job's own files, or a pipe that is full. */
void stop_mark_announce(const char *reason) {
    struct stat now;
    struct pollfd wanted = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (fstat(STDERR_FILENO, &now) != 0 || now.st_dev != standard_error.st_dev || now.st_ino != standard_error.st_ino ||
        syscall(SYS_ppoll, &wanted, 1, &(struct timespec){0}, NULL, 0) == 0)
        return;
    char message[256];
    TEXT_SET(message, "stanch: stopped watching process %d: %s\n", getpid(), reason);
    file_write_quietly(STDERR_FILENO, message, strlen(message));
}
