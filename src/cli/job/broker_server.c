#include "cli/job/broker_server.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"

enum { MILLISECONDS_BETWEEN_LOOKS = 1000 };

void broker_server_listen(struct broker_server *server) {
    unsetenv(BROKER_VARIABLE);
    uint64_t random[4];
    server->socket = -1;
    if (getrandom(random, sizeof(random), 0) != sizeof(random)) return;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char *name = address.sun_path + 1;
    text_format(name, sizeof(address.sun_path) - 1, "stanch-%016lx%016lx", random[0], random[1]);
    TEXT_SET(server->key, "%016lx%016lx", random[2], random[3]);
    server->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name));
    if (server->socket < 0 || bind(server->socket, (struct sockaddr *)&address, size) != 0) return;
    char value[2 * sizeof(address.sun_path)];
    TEXT_SET(value, "%s %s %u", name, server->key, getuid());
    setenv(BROKER_VARIABLE, value, 1);
}

/* It takes as long whichever letter is wrong. */
static bool has_key(const struct broker_server *server, const struct broker_request *request) {
    int difference = 0;
    for (size_t i = 0; i < BROKER_KEY_LENGTH; i++) difference |= server->key[i] ^ request->key[i];
    return difference == 0;
}

static bool is_plain_name(const char name[NAME_MAX + 1]) {
    return memchr(name, '\0', NAME_MAX + 1) && !strchr(name, '/') && name[0] != '.';
}

static int act(int folder, const struct broker_request *request) {
    int flags = O_WRONLY | O_NOFOLLOW | O_NONBLOCK | (request->flags & (O_CREAT | O_EXCL | O_APPEND | O_TRUNC));
    switch (request->action) {
    case BROKER_OPEN: return openat(folder, request->name, flags, S_IRUSR | S_IWUSR);
    case BROKER_RENAME: return renameat(folder, request->name, folder, request->new_name);
    case BROKER_UNLINK: return unlinkat(folder, request->name, 0);
    default: errno = EINVAL; return -1;
    }
}

/* A job that makes its outputs read-only may take the record along. */
static int act_as_owner(int folder, const struct broker_request *request) {
    errno = EINVAL;
    if (!is_plain_name(request->name) || !is_plain_name(request->new_name)) return -1;
    int result = act(folder, request);
    if (result >= 0 || errno != EACCES) return result;
    fchmod(folder, S_IRWXU);
    fchmodat(folder, request->name, S_IRUSR | S_IWUSR, AT_SYMLINK_NOFOLLOW);
    return act(folder, request);
}

static void answer(const struct broker_server *server, int folder) {
    struct broker_request request;
    struct sockaddr_un asker;
    socklen_t size = sizeof(asker);
    if (recvfrom(server->socket, &request, sizeof(request), 0, (struct sockaddr *)&asker, &size) != sizeof(request) ||
        !has_key(server, &request))
        return;
    int result = act_as_owner(folder, &request);
    int error = result < 0 ? errno : 0;
    bool opened = !error && request.action == BROKER_OPEN;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct cmsghdr *part = (struct cmsghdr *)control;
    *part = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(part), &result, sizeof(int));
    sendmsg(server->socket,
            &(struct msghdr){.msg_name = &asker,
                             .msg_namelen = size,
                             .msg_iov = &(struct iovec){&error, sizeof(error)},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = opened ? sizeof(control) : 0},
            MSG_NOSIGNAL);
    if (opened) close(result);
}

static _Noreturn void serve(const struct broker_server *server, const char *path, pid_t run, pid_t job) {
    prctl(PR_SET_NAME, "stanch-broker");
    int folder = open(path, O_RDONLY | O_DIRECTORY);
    if (folder < 0) _exit(1);
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++) {
        if (descriptor != server->socket && descriptor != folder) close(descriptor);
    }
    for (;;) {
        if (poll(&(struct pollfd){server->socket, POLLIN, 0}, 1, MILLISECONDS_BETWEEN_LOOKS) > 0) {
            answer(server, folder);
        } else if (getppid() != run && !cli_process_maps(job, "/libstanch_")) {
            _exit(0);
        }
    }
}

void broker_server_start(struct broker_server *server, const char *folder, pid_t job) {
    pid_t run = getpid();
    server->process = getenv(BROKER_VARIABLE) ? fork() : -1;
    if (server->process == 0) serve(server, folder, run, job);
    close(server->socket);
}

void broker_server_stop(struct broker_server *server) {
    if (server->process <= 0) return;
    kill(server->process, SIGKILL);
    waitpid(server->process, NULL, 0);
}
