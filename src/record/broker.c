#include "record/broker.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

enum { SECONDS_OF_PATIENCE = 5, NO_ANSWER = -1 };

static struct {
    char folder[PATH_MAX];
    struct sockaddr_un address;
    socklen_t address_size; /* 0 if there is no broker, or it has once kept the job waiting */
    char key[BROKER_KEY_LENGTH];
    uid_t user;
} broker;

void broker_start(const char *folder) {
    const char *name = getenv(BROKER_VARIABLE);
    const char *key = name ? strchr(name, ' ') : NULL;
    if (!key) return;
    key++;
    if (strlen(key) <= BROKER_KEY_LENGTH || key - name >= (long)sizeof(broker.address.sun_path)) return;
    TEXT_SET(broker.folder, "%s/", folder);
    broker.address.sun_family = AF_UNIX;
    memcpy(broker.address.sun_path + 1, name, (size_t)(key - name) - 1);
    broker.address_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + (size_t)(key - name));
    memcpy(broker.key, key, BROKER_KEY_LENGTH);
    broker.user = (uid_t)strtoul(key + BROKER_KEY_LENGTH, NULL, 10);
}

static bool becomes_ready(int line, short event) {
    sigset_t all;
    sigfillset(&all);
    long ready = syscall(SYS_ppoll, &(struct pollfd){line, event, 0}, 1, &(struct timespec){SECONDS_OF_PATIENCE, 0},
                         &all, NSIG / CHAR_BIT);
    if (ready == 0) __atomic_store_n(&broker.address_size, 0, __ATOMIC_RELAXED);
    return ready > 0;
}

/* Once `stanch run` has ended, anyone may take the socket's name. */
static int receive(int line, int *descriptor) {
    int error = NO_ANSWER;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(int))];
    struct msghdr answer = {.msg_iov = &(struct iovec){&error, sizeof(error)},
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = sizeof(control)};
    if (syscall(SYS_recvmsg, line, &answer, MSG_CMSG_CLOEXEC) < 0) return NO_ANSWER;
    struct ucred sender = {.uid = ~broker.user};
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&answer); part; part = CMSG_NXTHDR(&answer, part)) {
        if (part->cmsg_type == SCM_CREDENTIALS) memcpy(&sender, CMSG_DATA(part), sizeof(sender));
        if (part->cmsg_type == SCM_RIGHTS) memcpy(descriptor, CMSG_DATA(part), sizeof(int));
    }
    if (sender.uid != broker.user) return NO_ANSWER;
    return answer.msg_flags & MSG_CTRUNC ? EMFILE : error;
}

/* The broker's queue is short, and another process may fill it first. */
static bool deliver(int line, const struct broker_request *request) {
    while (becomes_ready(line, POLLOUT)) {
        if (syscall(SYS_sendto, line, request, sizeof(*request), MSG_NOSIGNAL, NULL, 0) > 0) return true;
        if (errno != EAGAIN) break;
    }
    return false;
}

/* A socket that wants credentials is given a name of its own, to which the answer comes. */
static int exchange(const struct broker_request *request, int *descriptor) {
    int line = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (line < 0) return errno == EMFILE || errno == ENFILE ? errno : NO_ANSWER;
    socklen_t size = __atomic_load_n(&broker.address_size, __ATOMIC_RELAXED);
    bool answered = setsockopt(line, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) == 0 &&
                    syscall(SYS_connect, line, &broker.address, size) == 0 && deliver(line, request) &&
                    becomes_ready(line, POLLIN);
    int error = answered ? receive(line, descriptor) : NO_ANSWER;
    file_close(line);
    return error;
}

/* Call it with the errno of the process's own attempt. Returns -1, or for BROKER_OPEN the descriptor. */
static int ask(enum broker_action action, int flags, const char *path, const char *new_path) {
    int own_error = errno;
    bool refused = errno == EACCES || errno == EPERM || errno == ENOENT || errno == ENOTDIR || errno == EROFS;
    if (!refused || !__atomic_load_n(&broker.address_size, __ATOMIC_RELAXED) || !text_starts_with(path, broker.folder))
        return -1;
    struct broker_request request = {.action = action, .flags = flags};
    memcpy(request.key, broker.key, sizeof(request.key));
    TEXT_SET(request.name, "%s", path + strlen(broker.folder));
    TEXT_SET(request.new_name, "%s", text_after_last(new_path, '/'));
    int descriptor = -1;
    int error = exchange(&request, &descriptor);
    if (error && descriptor >= 0) file_close(descriptor);
    errno = error == NO_ANSWER ? own_error : error;
    return error ? -1 : action == BROKER_OPEN ? descriptor : 0;
}

int broker_open(const char *path, int flags) {
    int descriptor = file_open(path, flags);
    return descriptor >= 0 ? descriptor : ask(BROKER_OPEN, flags, path, "");
}

bool broker_append(const char *path, const void *bytes, size_t length) {
    return file_append_with(broker_open, path, bytes, length);
}

bool broker_is_missing(const char *path) {
    if (access(path, F_OK) == 0) return false;
    int descriptor = ask(BROKER_OPEN, O_WRONLY, path, "");
    if (descriptor >= 0) file_close(descriptor);
    return descriptor < 0 && errno == ENOENT;
}

bool broker_rename(const char *path, const char *new_path) {
    return rename(path, new_path) == 0 || ask(BROKER_RENAME, 0, path, new_path) == 0;
}

bool broker_unlink(const char *path) { return unlink(path) == 0 || ask(BROKER_UNLINK, 0, path, "") == 0; }
