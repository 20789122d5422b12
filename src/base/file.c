#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int file_open(const char *path, int flags) { return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600); }

void file_close(int descriptor) {
    int error = errno;
    syscall(SYS_close, descriptor);
    errno = error;
}

bool file_write(int descriptor, const void *bytes, size_t length) {
    for (size_t done = 0; done < length;) {
        long written = syscall(SYS_write, descriptor, (const char *)bytes + done, length - done);
        if (written < 0 && errno != EINTR) return false;
        if (written > 0) done += (size_t)written;
    }
    return true;
}

bool file_write_quietly(int descriptor, const void *bytes, size_t length) {
    sigset_t raised;
    sigset_t usual;
    sigset_t waiting;
    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE);
    sigaddset(&raised, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &raised, &usual);
    /* Only a signal that was blocked before can be the job's own, and still wait. */
    sigemptyset(&waiting);
    if (sigismember(&usual, SIGPIPE) || sigismember(&usual, SIGXFSZ)) sigpending(&waiting);
    bool written = file_write(descriptor, bytes, length);
    int error = errno;
    int number = error == EPIPE ? SIGPIPE : SIGXFSZ;
    if (!written && (error == EPIPE || error == EFBIG) && !sigismember(&waiting, number)) {
        sigdelset(&raised, number == SIGPIPE ? SIGXFSZ : SIGPIPE);
        syscall(SYS_rt_sigtimedwait, &raised, NULL, &(struct timespec){0}, NSIG / CHAR_BIT);
    }
    sigprocmask(SIG_SETMASK, &usual, NULL);
    errno = error;
    return written;
}

/* A network's file system may report a full disk only when the file is closed. */
bool file_append_with(int (*open_file)(const char *, int), const char *path, const void *bytes, size_t length) {
    int descriptor = open_file(path, O_WRONLY | O_CREAT | O_APPEND);
    if (descriptor < 0) return false;
    off_t end = lseek(descriptor, 0, SEEK_END);
    bool written = file_write_quietly(descriptor, bytes, length);
    int error = errno;
    if (!written && end >= 0) syscall(SYS_ftruncate, descriptor, end);
    if (syscall(SYS_close, descriptor) != 0 && written && errno != EINTR) {
        written = false;
        error = errno;
        if (end >= 0) syscall(SYS_truncate, path, end);
    }
    errno = error;
    return written;
}

bool file_append(const char *path, const void *bytes, size_t length) {
    return file_append_with(file_open, path, bytes, length);
}

bool file_read(const char *path, size_t limit, byte_vec *out) {
    int descriptor = file_open(path, O_RDONLY);
    if (descriptor < 0) return false;
    long got = 0;
    do {
        vec_reserve(out, out->count + 64 * KIB);
        got = syscall(SYS_read, descriptor, out->items + out->count, out->bytes - out->count - 1);
        if (got > 0) out->count += (size_t)got;
    } while ((got > 0 && out->count <= limit) || (got < 0 && errno == EINTR));
    out->items[out->count] = 0;
    file_close(descriptor);
    if (got > 0) errno = EFBIG;
    return got == 0;
}

bool file_read_start(const char *path, char *out, size_t size) {
    int descriptor = file_open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    long got = descriptor < 0 ? -1 : syscall(SYS_read, descriptor, out, size - 1);
    if (descriptor >= 0) file_close(descriptor);
    out[got > 0 ? got : 0] = '\0';
    return got > 0;
}

uint64_t file_number(const char *path, const char *key, uint64_t missing) {
    char content[4 * KIB];
    const char *found = file_read_start(path, content, sizeof(content)) ? strstr(content, key) : NULL;
    if (!found) return missing;
    char *end = NULL;
    uint64_t number = strtoull(found + strlen(key), &end, 10);
    return end == found + strlen(key) ? missing : number;
}
