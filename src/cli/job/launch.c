#include "cli/job/launch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "agent/contract.h"
#include "base/file.h"
#include "record/facts.h"

#define PRELOAD_LIBRARY "libstanch_preload.so"

/* The record's files need room after the folder's name. */
enum { LONGEST_FOLDER = PATH_MAX - 256 };

static void make_parents(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
}

static bool make_folder(struct launch *launch, const char *parent) {
    char stamp[32];
    time_t now = time(NULL);
    strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", localtime(&now));
    errno = parent[0] ? ENAMETOOLONG : ENOENT;
    if (!parent[0] || !TEXT_SET(launch->folder, "%s%s%s-XXXXXX", parent, text_ends_with(parent, "/") ? "" : "/", stamp))
        return false;
    make_parents(launch->folder);
    if (!mkdtemp(launch->folder)) {
        /* The reason that matters is why the parent could not be made. */
        if (errno == ENOENT && mkdir(parent, 0777) != 0 && errno == EEXIST) errno = ENOENT;
        return false;
    }
    if (!realpath(launch->folder, launch->absolute)) return false;
    errno = ENAMETOOLONG;
    return strlen(launch->absolute) <= LONGEST_FOLDER;
}

static bool store_time(struct launch *launch, const char *key) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char seconds[32];
    char path[PATH_MAX];
    TEXT_SET(seconds, "%ld.%06ld", now.tv_sec, now.tv_nsec / 1000);
    timeline_set_fact(&launch->facts, key, seconds);
    TEXT_SET(path, "%s/" RUN_FILE, launch->absolute);
    /* Its absence is how the diagnosis knows that the record was deleted. */
    if (launch->writer.started && access(path, F_OK) != 0) return false;
    return timeline_file_append(&launch->writer, &launch->facts, RECORD_RUN, path);
}

/* LD_PRELOAD splits at spaces and colons and has no escape, so such a path is reached through a link. */
static bool link_preload(struct launch *launch, char *library) {
    char folder[] = "/tmp/stanch-XXXXXX";
    if (!mkdtemp(folder)) return false;
    TEXT_SET(launch->link, "%s/" PRELOAD_LIBRARY, folder);
    return symlink(library, launch->link) == 0 && text_format(library, PATH_MAX, "%s", launch->link);
}

static bool find_package(struct launch *launch) {
    char path[PATH_MAX];
    if (!cli_find_package(launch->package)) return false;
    TEXT_SET(path, "%s/" PRELOAD_LIBRARY, launch->package);
    return access(path, R_OK) == 0;
}

static bool set_environment(struct launch *launch) {
    char path[PATH_MAX];
    TEXT_SET(path, "%s/" AGENT_STEM, launch->package);
    setenv(AGENT_VARIABLE, path, 1);
    setenv(RECORD_VARIABLE, launch->absolute, 1);
    unsetenv(PYTHON_VARIABLE);
    TEXT_SET(path, "%s/" PRELOAD_LIBRARY, launch->package);
    if (strpbrk(path, " :$") && !link_preload(launch, path)) return false;
    const char *others = getenv("LD_PRELOAD");
    text preload = {0};
    text_add(&preload, "%s%s%s", path, others && others[0] ? ":" : "", others ? others : "");
    setenv("LD_PRELOAD", text_get(&preload), 1);
    /* AddressSanitizer would refuse to start behind another preloaded library. */
    const char *options = getenv("ASAN_OPTIONS");
    preload.count = 0;
    text_add(&preload, "verify_asan_link_order=0%s%s", options ? ":" : "", options ? options : "");
    setenv("ASAN_OPTIONS", text_get(&preload), 1);
    vec_free(&preload);
    return true;
}

bool launch_make_record(struct launch *launch, const char *parent, const struct judging *judging) {
    timeline_start(&launch->facts);
    judging_store(judging, &launch->facts);
    if (!find_package(launch)) {
        cli_say("cannot find " PRELOAD_LIBRARY " beside this program: %s; reinstall Stanch", strerror(errno));
    } else if (!make_folder(launch, parent) || !store_time(launch, FACT_STARTED)) {
        cli_say("cannot write to the output folder %s: %s", parent, strerror(errno));
    } else {
        char spare[PATH_MAX];
        TEXT_SET(spare, "%s/" SPARE_FILE, launch->absolute);
        file_append(spare, "", 0);
        return true;
    }
    return false;
}

bool launch_prepare(struct launch *launch, const char *parent, const struct judging *judging) {
    if (!launch_make_record(launch, parent, judging)) return false;
    if (set_environment(launch)) return true;
    cli_say("cannot make a link in /tmp, which is needed because LD_PRELOAD cannot name a file in %s: %s",
            launch->package, strerror(errno));
    launch_abandon(launch);
    return false;
}

static int refuse(const char *command, int error) {
    cli_say("cannot run %s: %s", command,
            error == ENOENT && !strchr(command, '/') ? "command not found" : strerror(error));
    return error == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
}

static int reason_not_to_run(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0) return errno == ENOTDIR ? ENOENT : errno;
    return S_ISDIR(status.st_mode) ? EISDIR : access(path, X_OK) == 0 ? 0 : errno;
}

int launch_check_command(const char *command) {
    const char *folders = getenv("PATH") ? getenv("PATH") : "/bin:/usr/bin";
    int error = strchr(command, '/') ? reason_not_to_run(command) : ENOENT;
    while (error && folders && command[0] && !strchr(command, '/')) {
        char path[PATH_MAX];
        int length = (int)strcspn(folders, ":");
        TEXT_SET(path, "%.*s%s%s", length, folders, length ? "/" : "", command);
        if (access(path, F_OK) == 0) error = reason_not_to_run(path);
        folders = strchr(folders, ':');
        if (folders) folders++;
    }
    return error ? refuse(command, error) : 0;
}

_Noreturn void launch_exec(char **command) {
    execvp(command[0], command);
    _exit(refuse(command[0], errno));
}

static void remove_link(struct launch *launch) {
    if (!launch->link[0]) return;
    unlink(launch->link);
    *strrchr(launch->link, '/') = '\0';
    rmdir(launch->link);
    launch->link[0] = '\0';
}

void launch_abandon(struct launch *launch) {
    remove_link(launch);
    folder_delete_files(launch->absolute, "");
    rmdir(launch->absolute);
}

void launch_finish(struct launch *launch) {
    store_time(launch, FACT_ENDED);
    remove_link(launch);
    char spare[PATH_MAX];
    TEXT_SET(spare, "%s/" SPARE_FILE, launch->absolute);
    unlink(spare);
    folder_await_snapshots(launch->absolute);
}
