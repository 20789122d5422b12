/* Writes to a run's folder from a process that may no longer reach it, as after setuid or chroot.
 *
 * Each call first tries by itself. If it is refused, it asks `stanch run` over a local socket, with a key from the
 * job's environment. That can only make, write, rename and delete the plain files of that one folder. Nothing here
 * calls malloc or is a cancellation point, and failures leave errno set. */
#ifndef STANCH_RECORD_BROKER_H
#define STANCH_RECORD_BROKER_H

#include <limits.h>
#include <stdbool.h>
#include <sys/socket.h>

/* The socket's abstract name, the key and the user that `stanch run` has, with spaces between. */
#define BROKER_VARIABLE "STANCH_BROKER"

enum { BROKER_KEY_LENGTH = 32 };
enum broker_action { BROKER_OPEN, BROKER_RENAME, BROKER_UNLINK };

/* The answer is an errno or 0, and for BROKER_OPEN a descriptor. */
struct broker_request {
    char key[BROKER_KEY_LENGTH];
    int action;
    int flags;
    char name[NAME_MAX + 1];
    char new_name[NAME_MAX + 1];
};

/* Reads the environment, which the job may change later. Without this call, nobody is asked. */
void broker_start(const char *folder);
/* For writing only. */
int broker_open(const char *path, int flags);
bool broker_append(const char *path, const void *bytes, size_t length);
bool broker_is_missing(const char *path);
bool broker_rename(const char *path, const char *new_path);
bool broker_unlink(const char *path);

#endif
