/* A job that called stanch.listen() is simply connected to. Any other is made to run python/stanch/_knock.py, which
 * connects back. The sockets are abstract, so each end checks who the other is. */
#include "cli/job/connection.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/symbols.h"

enum { PATIENCE_SECONDS = 30, TICKS_PER_SECOND = 20 };

static int open_socket(const char *name, int (*join)(int, const struct sockaddr *, socklen_t)) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    text_format(address.sun_path + 1, sizeof(address.sun_path) - 1, "%s", name);
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor >= 0 && join(descriptor, (struct sockaddr *)&address,
                                (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name))) == 0)
        return descriptor;
    if (descriptor >= 0) file_close(descriptor);
    return -1;
}

static int join_by_connect(int descriptor, const struct sockaddr *address, socklen_t size) {
    return connect(descriptor, address, size);
}

static int join_by_listen(int descriptor, const struct sockaddr *address, socklen_t size) {
    return bind(descriptor, address, size) == 0 ? listen(descriptor, 1) : -1;
}

static int keep_if_from(pid_t pid, int descriptor) {
    struct ucred peer = {0};
    if (descriptor < 0 ||
        (getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 && peer.pid == pid))
        return descriptor;
    close(descriptor);
    return -1;
}

static bool runs_python(pid_t pid) {
    bool found = cli_process_maps(pid, "/libpython3");
    char path[64];
    struct symbols symbols;
    TEXT_SET(path, "/proc/%d/exe", pid);
    symbols_load(path, STT_FUNC, &symbols);
    vec_each(const struct symbol, symbol, &symbols.list) found |= text_equal(symbol->name, "Py_AddPendingCall");
    symbols_free(&symbols);
    return found;
}

/* To open a process's memory takes the same right as ptrace. */
static bool may_be_entered(pid_t pid) {
    char path[64];
    TEXT_SET(path, "/proc/%d/maps", pid);
    bool can_look = file_read_start(path, (char[8]){0}, 8);
    TEXT_SET(path, "/proc/%d/mem", pid);
    int memory = file_open(path, O_RDONLY);
    if (memory >= 0) close(memory);
    TEXT_SET(path, "/proc/%d/status", pid);
    if (can_look && !runs_python(pid)) {
        cli_say("process %d is not Python; start it with `stanch run`", pid);
    } else if (memory < 0) {
        cli_say("no permission to attach to process %d: ptrace is forbidden here. A job that calls stanch.listen() "
                "needs none",
                pid);
    } else if (file_number(path, "TracerPid:", 0)) {
        cli_say("process %d is already being traced, by process %lu", pid, file_number(path, "TracerPid:", 0));
    } else {
        return true;
    }
    return false;
}

/* One line with no quotes but single ones, so that it can be a string for gdb. */
static bool spell_knock(const struct launch *launch, const char *address, text *out) {
    char path[PATH_MAX];
    byte_vec source = {0};
    TEXT_SET(path, "%s/_knock.py", launch->package);
    bool readable = file_read(path, MIB, &source);
    if (!readable) cli_say("cannot read %s: %s; reinstall Stanch", path, strerror(errno));
    text_add(out, "exec(bytes.fromhex('");
    vec_each(const uint8_t, byte, &source) text_add(out, "%02x", *byte);
    text_add(out, "'), {'__name__': '%s', '__file__': __import__('os').fsdecode(bytes.fromhex('", address);
    for (const char *byte = launch->package; *byte; byte++) text_add(out, "%02x", (uint8_t)*byte);
    text_add(out, "'))})");
    vec_free(&source);
    return readable;
}

static bool write_in_run(const struct launch *launch, const char *name, const text *content, char *path) {
    text_format(path, PATH_MAX, "%s/%s", launch->absolute, name);
    return cli_write(path, content);
}

/* In a session of its own, so that Ctrl-C does not stop it half-way. Returns whether it succeeded in time. */
static bool run_tool(char *const *command, const char *log) {
    pid_t child = fork();
    if (child == 0) {
        setsid();
        dup2(file_open("/dev/null", O_RDONLY), STDIN_FILENO);
        dup2(file_open(log, O_WRONLY | O_CREAT | O_TRUNC), STDOUT_FILENO);
        dup2(STDOUT_FILENO, STDERR_FILENO);
        execvp(command[0], command); /* NOLINT(clang-analyzer-optin.taint.GenericTaint): the user's own Python */
        _exit(STATUS_NOT_FOUND);
    }
    int status = -1;
    for (int tick = 0; child > 0 && waitpid(child, &status, WNOHANG) == 0; tick++) {
        /* gdb takes out its breakpoints and detaches. */
        if (tick == PATIENCE_SECONDS * TICKS_PER_SECOND) kill(child, SIGTERM);
        poll(NULL, 0, 1000 / TICKS_PER_SECOND);
    }
    errno = WIFEXITED(status) && WEXITSTATUS(status) == STATUS_NOT_FOUND ? ENOENT : 0;
    return status == 0;
}

/* Python has this from 3.14, and it works only between two of the same version, so the job's own program is run. One
 * that only embeds Python would not take these arguments. */
static bool knock_by_remote_exec(pid_t pid, const struct launch *launch, const text *knock, const char *log) {
    char script[PATH_MAX];
    char python[PATH_MAX];
    char digits[24];
    TEXT_SET(digits, "%d", pid);
    TEXT_SET(script, "/proc/%d/exe", pid);
    return realpath(script, python) && text_starts_with(text_after_last(python, '/'), "python") &&
           write_in_run(launch, "knock.py", knock, script) &&
           run_tool((char *[]){python, "-ISc", "import sys; sys.remote_exec(int(sys.argv[1]), sys.argv[2])", digits,
                               script, NULL},
                    log);
}

/* On a CPU with AMX, gdb 13 cannot write the extended registers back, and so cannot call a function. Told what the
 * target is, it keeps to the basic ones, which are all that is live at the start of a function. */
static bool describe_target(const struct launch *launch, char *path, text *commands) {
#ifdef __x86_64__
    text target = {0};
    text_add(&target, "<target><architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi></target>\n");
    bool is_written = write_in_run(launch, "target.xml", &target, path);
    text_add(commands, "set tdesc filename %s\n", path);
    vec_free(&target);
    return is_written;
#else
    (void)launch, (void)path, (void)commands;
    return true;
#endif
}

/* At the start of these functions a thread holds neither malloc's lock nor that of the pending calls. */
static bool knock_by_gdb(pid_t pid, const struct launch *launch, const text *knock, const char *log) {
    static const char *const safe_places[] = {"PyEval_SaveThread", "PyEval_RestoreThread", "PyObject_Malloc",
                                              "PyLong_FromLong",   "PyFloat_FromDouble",   "malloc"};
    text commands = {0};
    char target[PATH_MAX] = "";
    bool is_described = describe_target(launch, target, &commands);
    text_add(&commands,
             "set auto-solib-add off\nset unwindonsignal on\nattach %d\nhandle all nostop noprint pass\n"
             "sharedlibrary libpython3\\|/libc\\.so\nset language c\nset $safe = 0\n",
             pid);
    for (size_t i = 0; i < COUNT_OF(safe_places); i++)
        text_add(&commands, "break *%s\ncommands\nset $safe = 1\nend\n", safe_places[i]);
    text_add(&commands,
             "continue\ndelete\nset $queued = -1\nif $safe\nset $queued = ((int (*)(void *, char *))Py_AddPendingCall)"
             "(&PyRun_SimpleString, \"%s\")\nend\ndetach\nquit $queued != 0\n",
             text_get(knock));
    char script[PATH_MAX] = "";
    bool knocked =
        is_described && write_in_run(launch, "knock.gdb", &commands, script) &&
        run_tool((char *[]){"gdb", "-nx", "-batch", "--readnever", "-iex", "set auto-load off", "-x", script, NULL},
                 log);
    if (errno == ENOENT && !knocked) {
        cli_say("cannot attach to process %d: gdb is not installed. A job that calls stanch.listen() needs none", pid);
    } else if (!knocked) {
        byte_vec said = {0};
        file_read(log, MIB, &said);
        while (said.count && said.items[said.count - 1] == '\n') said.items[--said.count] = '\0';
        cli_say("gdb could not attach to process %d, or the process ran no Python code for %d seconds. It said: %s",
                pid, PATIENCE_SECONDS, said.count ? text_after_last((char *)said.items, '\n') : "nothing");
        vec_free(&said);
    }
    unlink(script);
    unlink(target);
    vec_free(&commands);
    return knocked;
}

static int await_knock(pid_t pid, int listener) {
    while (poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, PATIENCE_SECONDS * 1000) > 0) {
        int connection = keep_if_from(pid, accept4(listener, NULL, NULL, SOCK_CLOEXEC));
        if (connection >= 0) return connection;
    }
    cli_say("process %d did not answer: its main thread ran no Python code for %d seconds", pid, PATIENCE_SECONDS);
    return -1;
}

int connection_job(pid_t pid, const struct launch *launch) {
    char address[64];
    char log[PATH_MAX];
    TEXT_SET(address, "stanch-job-%d", pid);
    int connection = keep_if_from(pid, open_socket(address, join_by_connect));
    if (connection >= 0 || !may_be_entered(pid)) return connection;

    TEXT_SET(address, "stanch-attach-%d-%.6s", getpid(), text_after_last(launch->absolute, '-'));
    TEXT_SET(log, "%s/knock.log", launch->absolute);
    int listener = open_socket(address, join_by_listen);
    if (listener < 0) cli_say("cannot make a socket: %s", strerror(errno));
    text knock = {0};
    if (listener >= 0 && spell_knock(launch, address, &knock) &&
        (knock_by_remote_exec(pid, launch, &knock, log) || knock_by_gdb(pid, launch, &knock, log)))
        connection = await_knock(pid, listener);
    unlink(log);
    if (listener >= 0) close(listener);
    vec_free(&knock);
    return connection;
}
