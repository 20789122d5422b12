#include "agent/core/recording.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "agent/core/stop_mark.h"
#include "base/file.h"
#include "base/text.h"
#include "record/broker.h"
#include "record/facts.h"

static struct stat standard_error;

void stop_mark_start(void) { fstat(STDERR_FILENO, &standard_error); }

/* Another process may have found the spare gone, and so depends on this mark. */
void stop_mark_remove(void) {
    if (recording.stop_mark.path[0] && !recording.stop_mark.took_spare) broker_unlink(recording.stop_mark.path);
    recording.stop_mark.path[0] = '\0';
    recording.stop_mark.took_spare = false;
}

/* A name needs no descriptor and no room for data, and a file that exists already needs no inode. */
bool stop_mark_leave(const char *reason) {
    static char spare[PATH_MAX];
    if (!agent.folder[0] || recording.stop_mark.took_spare) return true;
    stop_mark_remove();
    TEXT_SET(recording.stop_mark.path, "%s/%s" STOPPED_SUFFIX, agent.folder, recording.name);
    if (broker_append(recording.stop_mark.path, reason, strlen(reason))) return true;
    broker_unlink(recording.stop_mark.path);
    TEXT_SET(recording.stop_mark.path, "%s/%s" STOPPED_REASON "%.100s", agent.folder, recording.name, reason);
    for (char *slash = recording.stop_mark.path + strlen(agent.folder) + 1; (slash = strchr(slash, '/'));) *slash = ' ';
    TEXT_APPEND(recording.stop_mark.path, STOPPED_SUFFIX);
    if (mknod(recording.stop_mark.path, S_IFREG | 0600, 0) == 0 || broker_append(recording.stop_mark.path, "", 0))
        return true;
    TEXT_SET(spare, "%s/" SPARE_FILE, agent.folder);
    recording.stop_mark.took_spare = broker_rename(spare, recording.stop_mark.path);
    return recording.stop_mark.took_spare;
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
