/* The commands, and what they share. Each takes its own name as argv[0] and returns the exit status.
 *
 * This folder is the executable. A released flag or exit status keeps its meaning. */
#ifndef STANCH_CLI_CLI_H
#define STANCH_CLI_CLI_H

#include <getopt.h>

#include "base/text.h"

enum status {
    STATUS_WORSE = 1,
    STATUS_LEAK = 23,
    STATUS_INCONCLUSIVE = 24,
    STATUS_HIGH_PEAK = 25,
    STATUS_FAILED = 125,
    STATUS_NOT_EXECUTABLE = 126,
    STATUS_NOT_FOUND = 127
};

/* Set by the Python launcher to the interpreter that Stanch is installed for. The job does not see it. */
#define PYTHON_VARIABLE "STANCH_PYTHON"

int run_command(int argc, char **argv);
int report_command(int argc, char **argv);
int diff_command(int argc, char **argv);
int snapshot_command(int argc, char **argv);
int attach_command(int argc, char **argv);
int answer_command(int argc, char **argv);
int explain_command(int argc, char **argv);
int doctor_command(int argc, char **argv);
int completions_command(int argc, char **argv);

/* Prints one line on standard error. */
void cli_say(const char *format, ...) PRINTF_LIKE(1);
#define CLI_FAIL(...) (cli_say(__VA_ARGS__), STATUS_FAILED)
/* getopt_long, but it prints the usage and exits for --help, and explains and exits for a bad option. */
int cli_next_option(int argc, char **argv, const char *letters, const struct option *options, const char *usage);
/* The second says why, and returns false, if the output is a file that the first was told of. */
void cli_note_input(const char *path);
bool cli_spares_inputs(const char *output);
bool cli_is_standard_output(const char *path);
/* Replaces the file, or writes to standard output for NULL or "-". Says why if it fails. */
bool cli_write(const char *path, const text *content);
/* The folder that this program is installed in, of PATH_MAX bytes. */
bool cli_find_package(char *out);
/* Units are powers of 1024, however they are spelled. */
bool cli_parse_size(const char *typed, double *out);
/* Whether the process has mapped a file with this in its path. */
bool cli_process_maps(long pid, const char *name);

#endif
