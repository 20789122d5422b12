#include "cli/cli.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "report/styled_text.h"

void cli_say(const char *format, ...) {
    char message[8 * KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    struct page page = {0};
    page_add(&page, PLAIN, "stanch: %s", message);
    page_end_line(&page);
    file_write(STDERR_FILENO, page.text.items, page.text.count);
    vec_free(&page.text);
}

int cli_next_option(int argc, char **argv, const char *letters, const struct option *options, const char *usage) {
    opterr = 0;
    int option = getopt_long(argc, argv, letters, options, NULL);
    if (option == 'h') exit(fputs(usage, stdout) < 0 ? STATUS_FAILED : 0);
    if (option == ':') exit(CLI_FAIL("%s needs a value; see `stanch %s --help`", argv[optind - 1], argv[0]));
    if (option != '?') return option;
    char letter[] = {'-', (char)optopt, '\0'};
    bool is_long = text_starts_with(argv[optind - 1], "--");
    exit(CLI_FAIL("%s is not an option of `stanch %s`; see `stanch %s --help`", is_long ? argv[optind - 1] : letter,
                  argv[0], argv[0]));
}

static VEC(struct stat) inputs;

void cli_note_input(const char *path) {
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode)) vec_push(&inputs, status);
}

bool cli_spares_inputs(const char *output) {
    struct stat status;
    if (!output || cli_is_standard_output(output) || stat(output, &status) != 0) return true;
    vec_each(const struct stat, input, &inputs) {
        if (!file_is_same(input, &status)) continue;
        cli_say("cannot write %s: it is an input too", output);
        return false;
    }
    return true;
}

bool cli_is_standard_output(const char *path) { return path && text_equal(path, "-"); }

bool cli_write(const char *path, const text *content) {
    if (cli_is_standard_output(path)) path = NULL;
    int descriptor = path ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666) : STDOUT_FILENO;
    bool written = descriptor >= 0 && file_write(descriptor, content->items, content->count);
    if (!written) cli_say("cannot write %s: %s", path ? path : "to standard output", strerror(errno));
    if (path && descriptor >= 0) close(descriptor);
    return written;
}

bool cli_find_package(char *out) {
    if (!realpath("/proc/self/exe", out)) return false;
    *strrchr(out, '/') = '\0';
    return true;
}

bool cli_parse_size(const char *typed, double *out) {
    static const char units[] = "KMGT";
    char *rest = NULL;
    *out = strtod(typed, &rest);
    if (!isdigit((unsigned char)typed[0])) return false;
    rest += strspn(rest, " ");
    const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    if (unit) *out *= (double)((uint64_t)KIB << (10 * (unit - units)));
    if (unit) rest += 1 + (tolower((unsigned char)rest[1]) == 'i');
    return *out <= 1e18 && (!*rest || strcasecmp(rest, "B") == 0);
}

bool cli_process_maps(long pid, const char *name) {
    char path[48];
    byte_vec mappings = {0};
    TEXT_SET(path, "/proc/%ld/maps", pid);
    bool found = file_read(path, 256 * MIB, &mappings) && strstr((char *)mappings.items, name);
    vec_free(&mappings);
    return found;
}
